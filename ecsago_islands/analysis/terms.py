"""The words or genes that set each cluster apart. Both come as a matrix of drawn rows by terms."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ..tree.model import Tree
from ..tree.nodes import layout, under

BEST = 8  # terms of a cluster
DESCRIBED_LEVEL = 2048  # or twice the run's clusters
GROUPS_AT_ONCE = 256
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
    """Each array is groups of rows by BEST."""

    best: ndarray  # the terms' numbers, or -1
    inside: ndarray  # the share of the cluster's rows that have the term
    outside: ndarray  # and that of the other clusters' rows


@dataclass(frozen=True)
class TermMoments:
    """Of each term, over some rows."""

    share: ndarray  # of the rows in which it is positive
    mean: ndarray
    square: ndarray

    @property
    def variance(self) -> ndarray:
        return np.maximum(self.square - self.mean**2, 0)


def _word_scores(inside: TermMoments, outside: TermMoments, rows: int) -> ndarray:
    """Each word's term in the Kullback-Leibler divergence of the cluster from the others."""
    p, q, prior = inside.share, outside.share, 1e-3
    telling = (p * rows > min(1.5, rows / 2)) & ((q < COMMON_WORD) | (p > 3 * q))
    return telling * p * np.log((p + prior) / (q + prior))


def _gene_scores(inside: TermMoments, outside: TermMoments, rows: int) -> ndarray:
    """The difference of the means, over the root of the summed variances."""
    gap = inside.mean - outside.mean
    gap[gap < 1e-6 * np.abs(inside.mean)] = 0  # rounding in a constant gene
    return gap / np.sqrt(inside.variance + outside.variance + 1e-4 * gap**2 + 1e-300)


_SCORES: dict[str, Callable[[TermMoments, TermMoments, int], ndarray]] = {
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


def are_counts(values: ndarray) -> bool:
    return bool((values >= 0).all() and (values == np.rint(values)).all())


def logged(expression: csr_array) -> csr_array:
    """Counts become log(1 + count per COUNTS_PER_CELL). Other values are taken to be normalised."""
    matrix = csr_array(expression, dtype=np.float32, copy=True)
    matrix.sum_duplicates()
    values = np.nan_to_num(matrix.data, copy=False, posinf=0, neginf=0).clip(-1e18, 1e18)
    if are_counts(values):
        totals = np.repeat(np.maximum(matrix.sum(axis=1), 1), np.diff(matrix.indptr))
        values = np.log1p(values * (COUNTS_PER_CELL / totals))
    matrix.data = values
    matrix.eliminate_zeros()
    return matrix


def rank(
    kind: str, matrix: csr_array, parts: ndarray, weights: ndarray, groups: csr_array
) -> Ranking:
    """Each row is in one of some `parts`, and `groups` says which parts make each group. Noise is
    in part -1, and so neither inside a group nor outside it.
    """
    shape, rows = (groups.shape[0], BEST), np.flatnonzero(parts >= 0)
    found = Ranking(np.full(shape, -1, np.int32), *np.zeros((2, *shape), np.float32))
    members = csr_array((weights[rows], (parts[rows], rows)), (groups.shape[1], len(parts)))
    counts, totals = groups @ np.diff(members.indptr), groups @ members.sum(axis=1)

    def by_part(values: ndarray) -> csr_array:
        """The squares ride along as imaginary parts, so every sum keeps the same entries."""
        both = values + 1j * np.square(matrix.data, dtype=float)
        return members @ csr_array((both, matrix.indices, matrix.indptr), matrix.shape)

    def moments(shares: ndarray, values: ndarray, weight: float) -> TermMoments:
        return TermMoments(shares.real / weight, values.real / weight, values.imag / weight)

    sums = [by_part(matrix.data > 0), *([by_part(matrix.data)] if kind == "genes" else [])]
    whole, all_weight = [one.sum(axis=0) for one in sums], weights[rows].sum()
    for first in range(0, shape[0], GROUPS_AT_ONCE):
        chunk = [groups[first : first + GROUPS_AT_ONCE] @ one for one in sums]
        for group, (start, stop) in enumerate(pairwise(chunk[0].indptr.tolist()), first):
            if counts[group] in (0, len(rows)):
                continue
            terms, own = chunk[0].indices[start:stop], [one.data[start:stop] for one in chunk]
            rest = [total[terms] - part for total, part in zip(whole, own, strict=True)]
            inside = moments(own[0], own[-1], totals[group])
            outside = moments(rest[0], rest[-1], all_weight - totals[group])
            scores = _SCORES[kind](inside, outside, counts[group])
            best = np.flatnonzero(scores > 0)
            if len(best) > BEST:
                best = best[scores[best] >= np.partition(scores[best], -BEST)[-BEST]]
            best = best[np.lexsort((terms[best], -scores[best]))[:BEST]]
            chosen = terms[best], inside.share[best], outside.share[best].clip(0, 1)
            for table, values in zip(vars(found).values(), chosen, strict=True):
                table[group, : len(best)] = values
    return found


def described_nodes(tree: Tree) -> int:
    """How many of the first nodes get terms, and a place in the report."""
    return min(len(tree.parent), 2 * max(DESCRIBED_LEVEL, 2 * len(tree.roots)) - 1)


def rank_nodes(
    kind: str, matrix: csr_array, tree: Tree, leaves: ndarray, weights: ndarray
) -> Ranking:
    """For the `described_nodes`, from rows with those `leaves`."""
    count = described_nodes(tree)
    places = layout(tree.parent[:count])
    tips = np.append(places.first_tip[under(tree.parent, np.arange(count))], -1)
    starts = np.append(0, np.cumsum(places.end_tip - places.first_tip, dtype=np.int64))
    within = np.arange(starts[-1]) - np.repeat(starts[:-1] - places.first_tip, np.diff(starts))
    return rank(
        kind, matrix, tips[leaves], weights, csr_array((np.ones(len(within)), within, starts))
    )


def unpacked(group: Mapping[str, ndarray]) -> csr_array:
    """The drawn rows' terms, as result format 3 keeps them."""
    return _matrix(group["values"], group["terms"], group["counts"], len(group["names"]))


def _matrix(
    values: ndarray, terms: ndarray, counts: ndarray | Sequence[int], width: int
) -> csr_array:
    starts = np.append(0, np.cumsum(counts))
    return csr_array((values.astype(np.float32), terms, starts), (len(counts), width))
