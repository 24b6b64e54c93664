"""How each cluster differs from the other rows, in every column or gene of the input."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array, vstack

from ..preprocess.cleaning import SKIPPED
from ..preprocess.cofactors import arcsinh
from ..preprocess.features import masked
from ..readers.inputs import read_table
from ..readers.table.record import Table
from ..readers.table.sparse import column_quantiles, is_sparse, row_values
from ..results.record import Result
from ..results.tables import Columns, coded
from ..utils.errors import InputError, NoColumns
from ..utils.notices import held_notices
from .tally import even_share
from .terms import are_counts, logged

log = logging.getLogger(__name__)

BLOCK_VALUES = 1 << 24
MEDIAN_VALUES = 1 << 27  # medians are exact up to so many stored values, and else from a sample
LINES_AT_ONCE = 1 << 20
JUDGED_CELLS = 1000


@dataclass(frozen=True)
class Measured:
    """Some columns of the input."""

    names: Sequence[str]
    read: Callable[[int, int], Any]  # gives float64 with NaN for what is missing, dense or CSR
    row_values: int
    compared: Callable[[Any], Any]  # a block on the scale of the effect sizes
    symbols: Sequence[str] = ()


def measured_columns(inputs: Sequence[Path], table: Table, result: Result) -> list[Measured]:
    """The genes, or with none the clustered columns and then the other numeric ones."""
    if (cells := table.cells) and (expression := cells.expression):
        top = expression(np.arange(min(result.rows, JUDGED_CELLS)))
        scale = logged if are_counts(top.data) else lambda block: block

        def read(start: int, stop: int) -> Any:
            return expression(np.arange(start, stop)).astype(float)

        return [Measured(cells.genes, read, 1 + top.nnz // top.shape[0], scale, cells.symbols)]
    how = result.preparation
    found = [_columns(table, masked(table.values, how.codes, how.limits), how.cofactor)]
    try:
        with held_notices():
            every = read_table(
                inputs, replace(result.config, columns=None, exclude=None), every=True
            )
    except NoColumns:
        return found
    except InputError as error:
        log.warning("the markers are only of the clustered columns, since %s", error)
        return found
    clustered = set(table.schema.labels)
    others = [name not in clustered for name in every.schema.labels]
    if any(others):
        cofactor = 0 if np.ndim(how.cofactor) else how.cofactor
        whole = _columns(every, masked(every.values, how.codes, np.empty(0)), cofactor)
        names, places = every.schema.keeping(others).labels, np.flatnonzero(others)
        found.append(replace(whole, names=names, read=lambda *ends: whole.read(*ends)[:, places]))
    return found


def markers(measured: Sequence[Measured], labels: ndarray, result: Result) -> Iterator[Columns]:
    """By cluster, and then by falling effect size. `labels` are those of all rows."""
    parts = [_statistics(one, labels, result.sizes) for one in measured]
    found = {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
    names = [name for one in measured for name in one.names]
    filled = np.flatnonzero(result.sizes)
    for some in np.array_split(
        filled, min(len(filled), 1 + len(filled) * len(names) // LINES_AT_ONCE)
    ):
        column = np.argsort(-found["effect_size"][some], axis=1, kind="stable").ravel()
        label = np.repeat(some, len(names)).astype(np.int32)
        keys = {
            "label": label,
            "name": coded(result.all_names, label),
            "column": coded(names, column),
        }
        keys |= {"symbol": coded(measured[0].symbols, column)} if measured[0].symbols else {}
        yield keys | {name: values[label, column] for name, values in found.items()}


def _columns(table: Table, values: Any, cofactor: float | ndarray) -> Measured:
    def compared(block: Any) -> Any:
        if not is_sparse(block):
            return arcsinh(block, cofactor)
        each = cofactor[block.indices] if isinstance(cofactor, ndarray) else cofactor
        return _with_values(block, arcsinh(block.data, each))

    def read(start: int, stop: int) -> Any:
        block = values[start:stop].astype(float)
        stored = block.data if is_sparse(block) else block
        stored[np.isinf(stored)] = np.nan
        return block

    return Measured(table.schema.labels, read, row_values(table.values), compared)


def _statistics(columns: Measured, labels: ndarray, sizes: ndarray) -> dict[str, ndarray]:
    """Each array is clusters by columns. The rest includes the noise, as a last group."""
    groups, step = len(sizes) + 1, max(1, BLOCK_VALUES // columns.row_values)
    sums = np.zeros((5, groups, len(columns.names)))
    odds = sizes / even_share(sizes, MEDIAN_VALUES // columns.row_values)
    kept, kept_labels, rng, origin = [], [], np.random.default_rng(0), np.array(np.nan)
    for start in range(0, len(labels), step):
        own = labels[start : start + step]
        usable = np.flatnonzero(own != SKIPPED)
        block, own = columns.read(start, start + len(own))[usable], own[usable]
        if not len(own):
            continue
        scaled = columns.compared(block)
        if not is_sparse(scaled):  # squares about a far origin would lose the variance
            origin = np.where(np.isnan(origin), np.fmin.reduce(scaled), origin)
            scaled = scaled - origin
        members = csr_array(
            (np.ones(len(own)), (own % groups, np.arange(len(own)))), (groups, len(own))
        )
        for total, terms in zip(sums, _terms(block, scaled), strict=True):
            total += (members @ terms).toarray() if is_sparse(terms) else members @ terms
        chosen = np.flatnonzero((own >= 0) & (rng.random(len(own)) * odds[own.clip(0)] < 1))
        kept.append(block[chosen])
        kept_labels.append(own[chosen])
    if (odds > 1).any():
        log.info("the medians of the largest clusters are from samples of their rows")

    missing, total, positive, first, second = sums
    count = np.bincount(labels[labels != SKIPPED] % groups, minlength=groups)[:, None] - missing
    with np.errstate(all="ignore"):
        found = {
            "mean": total / count,
            "median": _medians(kept, np.concatenate(kept_labels), groups),
        }
        found |= {
            "share_above_zero": positive / count,
            "effect_size": _effects(count, first, second),
        }
    return {name: values[:-1] for name, values in found.items()}


def _terms(block: Any, scaled: Any) -> Iterator[Any]:
    """To sum: what is missing, the values, those above zero, and the `scaled` ones' two powers."""
    values, others = (one.data if is_sparse(one) else one for one in (block, scaled))
    for like, terms in (
        (block, np.isnan(values)),
        (block, np.nan_to_num(values)),
        (block, values > 0),
        (scaled, np.nan_to_num(others)),
        (scaled, np.square(np.nan_to_num(others), dtype=float)),
    ):
        yield _with_values(like, terms) if is_sparse(like) else terms


def _effects(count: ndarray, first: ndarray, second: ndarray) -> ndarray:
    """Welch's t, scaled so that it does not grow with the rows (Shieh, 2013). With equal
    variances it is the difference of the means in deviations. So a cluster's columns rank as
    in scanpy's t-test.
    """

    def moments(n: ndarray, total: ndarray, squares: ndarray) -> tuple[ndarray, ndarray]:
        return total / n, np.maximum(squares - total**2 / n, 0) / np.maximum(n - 1, 1)

    others = [whole.sum(axis=0) - whole for whole in (count, first, second)]
    (mean, variance), (rest, rest_variance) = moments(count, first, second), moments(*others)
    share, gap = count / count.sum(axis=0), mean - rest
    gap[np.abs(gap) <= 1e-12 * np.abs(mean)] = 0  # rounding, in a constant column
    return gap / np.sqrt((1 - share) * variance + share * rest_variance + 1e-12 * gap**2 + 1e-300)


def _medians(blocks: list[Any], labels: ndarray, groups: int) -> ndarray:
    rows = vstack(blocks, format="csr") if is_sparse(blocks[0]) else np.concatenate(blocks)
    found, order = np.full((groups, rows.shape[1]), np.nan), np.argsort(labels, kind="stable")
    present, starts = np.unique(labels[order], return_index=True)
    for label, members in zip(present, np.split(order, starts[1:]), strict=False):
        if is_sparse(rows):
            found[label] = column_quantiles(rows[members], [0.5])[0]
        else:
            rising = np.sort(rows[members], axis=0)  # with NaN last
            count = np.count_nonzero(~np.isnan(rising), axis=0)
            found[label] = np.take_along_axis(
                rising, np.array([(count - 1) // 2, count // 2]), 0
            ).mean(0)
    return found


def _with_values(like: csr_array, values: ndarray) -> csr_array:
    return csr_array((values.astype(float), like.indices, like.indptr), like.shape)
