"""The words or genes that set each cluster apart. Both come as a matrix of drawn rows by terms."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from .annotations import MOST_CLUSTERS

BEST = 8  # terms of a cluster
POOLED_ENTRIES, POOLED_TERMS = 1 << 20, 30_000  # of the matrix that is kept for other levels
COMMON_WORD = 0.1  # of the other clusters' texts; such a word must be thrice as common inside
LONGEST_WORD = 30
COUNTS_PER_CELL = 10_000
# Only words of grammar: the usual stop lists also hold topics, such as "bill" and "interest".
_GRAMMAR = """about all also am an and any are as at be been but by can could did do does don't for
from had has have he her him his how i'm if in into is it it's its me my no not of on or our out she
should so some than that the their them then there these they this those to up was we were what
what's when where which who will with would you your"""
STOP_WORDS = frozenset(_GRAMMAR.split())

# Scripts without spaces are cut into pairs of characters. Accents and vowel signs join a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"(?:[^\W\d_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0981-\u0dff])"
_WORD = re.compile(rf"({_LETTER}(?:{_LETTER}|\d|'(?={_LETTER}))+)|(?=([{_UNSPACED}]{{2}}))")


@dataclass(frozen=True)
class Ranking:
    """Each array is clusters by BEST."""

    best: ndarray  # the terms' numbers, or -1
    inside: ndarray  # the share of the cluster's rows that have the term
    outside: ndarray  # and that of the other clusters' rows


@dataclass(frozen=True)
class Moments:
    """Of each term, over some rows."""

    share: ndarray  # of the rows in which it is positive
    mean: ndarray
    square: ndarray

    @property
    def variance(self) -> ndarray:
        return np.maximum(self.square - self.mean**2, 0)


def _word_scores(inside: Moments, outside: Moments, rows: int) -> ndarray:
    """Each word's term in the Kullback-Leibler divergence of the cluster from the others."""
    p, q, prior = inside.share, outside.share, 1e-3
    telling = (p * rows > min(1.5, rows / 2)) & ((q < COMMON_WORD) | (p > 3 * q))
    return telling * p * np.log((p + prior) / (q + prior))


def _gene_scores(inside: Moments, outside: Moments, rows: int) -> ndarray:
    """The difference of the means, over the root of the summed variances."""
    gap = inside.mean - outside.mean
    gap[gap < 1e-6 * np.abs(inside.mean)] = 0  # rounding in a constant gene
    return gap / np.sqrt(inside.variance + outside.variance + 1e-4 * gap**2 + 1e-300)


_SCORES: dict[str, Callable[[Moments, Moments, int], ndarray]] = {
    "words": _word_scores,
    "genes": _gene_scores,
}


def word_matrix(texts: Iterable[str]) -> tuple[list[str], csr_array]:
    """The words, and which of them each text has."""
    numbers: dict[str, int] = {}
    terms, counts = [], []
    for text in texts:
        plain = text.lower().replace("\u2019", "'")
        words = dict.fromkeys(word or pair for word, pair in _WORD.findall(plain))
        kept = (word for word in words if len(word) <= LONGEST_WORD and word not in STOP_WORDS)
        found = [numbers.setdefault(word, len(numbers)) for word in kept]
        terms += found
        counts.append(len(found))
    return list(numbers), _matrix(np.ones(len(terms)), np.array(terms, int), counts, len(numbers))


def logged(expression: csr_array) -> csr_array:
    """Counts become log(1 + count per COUNTS_PER_CELL). Other values are taken to be normalised."""
    matrix = csr_array(expression, dtype=np.float32, copy=True)
    matrix.sum_duplicates()
    values = np.nan_to_num(matrix.data, copy=False, posinf=0, neginf=0).clip(-1e18, 1e18)
    if (values >= 0).all() and (values == np.rint(values)).all():
        totals = np.repeat(np.maximum(matrix.sum(axis=1), 1), np.diff(matrix.indptr))
        values = np.log1p(values * (COUNTS_PER_CELL / totals))
    matrix.data = values
    return matrix


def rank(kind: str, matrix: csr_array, labels: ndarray, weights: ndarray, count: int) -> Ranking:
    """For the first of the `count` clusters. Noise is in no cluster, nor in the rest."""
    shape, weights = (min(count, MOST_CLUSTERS), BEST), weights * (labels >= 0)
    found = Ranking(np.full(shape, -1, np.int32), np.zeros(shape), np.zeros(shape))

    def sums(rows: csr_array, weights: ndarray) -> ndarray:
        each = np.repeat(weights, np.diff(rows.indptr))
        powers = rows.data > 0, rows.data, np.square(rows.data, dtype=float)
        return np.array([np.bincount(rows.indices, each * x, rows.shape[1]) for x in powers], float)

    whole = sums(matrix, weights)
    for cluster in range(shape[0]):
        members = np.flatnonzero(labels == cluster)
        if len(members) in (0, np.count_nonzero(weights)):
            continue
        own, weight = sums(matrix[members], weights[members]), weights[members].sum()
        terms = np.flatnonzero(own[0])
        inside = Moments(*own[:, terms] / weight)
        outside = Moments(*(whole - own)[:, terms] / (weights.sum() - weight))
        scores = _SCORES[kind](inside, outside, len(members))
        best = np.argsort(-scores, kind="stable")[: min(BEST, np.count_nonzero(scores > 0))]
        chosen = terms[best], inside.share[best], outside.share[best].clip(0, 1)
        for table, values in zip(vars(found).values(), chosen, strict=True):
            table[cluster, : len(best)] = values
    return found


def packed(
    names: Sequence[str], matrix: csr_array, own: Ranking, others: Sequence[Ranking]
) -> dict[str, ndarray]:
    """The run's `own` ranking, and the matrix of as many terms as fit, the best ranked first."""
    ranked = np.vstack([ranking.best for ranking in (own, *others)]).T.ravel()
    frequency = np.bincount(matrix.indices, minlength=len(names))
    rest = np.argsort(-frequency, kind="stable")[: np.count_nonzero(frequency > 1)]
    wanted = np.append(ranked[ranked >= 0], rest)
    wanted = wanted[np.sort(np.unique(wanted, return_index=True)[1])][:POOLED_TERMS]
    pool = wanted[np.cumsum(frequency[wanted]) <= POOLED_ENTRIES]
    named = np.append(pool, np.setdiff1d(own.best[own.best >= 0], pool))
    place = np.full(len(names) + 1, -1, np.int32)
    place[named] = np.arange(len(named))
    kept = matrix[:, pool]
    return vars(own) | {
        "best": place[own.best],
        "names": np.array([names[term] for term in named], object),
        "values": kept.data.astype(np.float32),
        "terms": kept.indices.astype(np.int16),
        "counts": np.diff(kept.indptr),
    }


def unpacked(group: Mapping[str, ndarray]) -> csr_array:
    return _matrix(group["values"], group["terms"], group["counts"], len(group["names"]))


def _matrix(
    values: ndarray, terms: ndarray, counts: ndarray | Sequence[int], width: int
) -> csr_array:
    starts = np.append(0, np.cumsum(counts))
    return csr_array((values.astype(np.float32), terms, starts), (len(counts), width))
