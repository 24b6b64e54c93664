"""Where each cluster's centre lies in the columns whose names mean something to a reader."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..preprocess.cofactors import arcsinh
from ..readers.table.columns import Schema
from ..results.record import Result
from ..tree.nodes import totals
from .level import Level

FEW_UNNAMED = 16  # columns, whose numbers a user may still know
LONG_SERIES = 48  # of numbered names, such as dim_0, dim_1..., which are then a vector's elements
SAMPLE_VALUES, LEAST_ROWS = 1 << 22, 200  # principal components may stand for very many columns
NODE_COLUMNS, NOTABLE, NODE_VALUES = 4, 0.3, 1 << 24  # the second, in standard deviations
_ELEMENT = re.compile(r".*\[\d+\]", re.DOTALL)


@dataclass(frozen=True)
class Profiles:
    names: list[str]
    centers: ndarray  # (shown clusters, columns), with any arcsinh left on
    mean: ndarray  # of the sampled rows
    deviation: ndarray

    @property
    def apart(self) -> ndarray:
        """From the mean, in standard deviations."""
        return (self.centers - self.mean) / np.where(self.deviation > 0, self.deviation, np.inf)


def profiles(level: Level) -> Profiles:
    result = level.result
    return _profiles(result, arcsinh(result.centers[level.shown], result.preparation.cofactor))


def node_markers(result: Result, nodes: ndarray) -> list[list[str]]:
    """The columns in which each node's centre lies farthest from the mean of all rows."""
    kept = _meaningful(result.schema)
    if not kept.any() or len(kept) * len(nodes) > NODE_VALUES:
        return [[]] * len(nodes)
    model = result.tree_model("this")
    parent, finest = model.tree.parent, model.at_level(len(model.tree.parent) // 2 + 1)
    parts, leaf = finest.prototypes, finest.tree.clusters[finest.cluster]
    weights = np.maximum(parts.rows, 1e-9)
    sums = [totals(parent, leaf, weights * column)[nodes] for column in parts.centers.T]
    centers = np.transpose(sums / totals(parent, leaf, weights)[nodes])
    found = _profiles(result, result.preparation.restore_linear(centers))
    apart = found.apart
    return [
        [f"{'▲' if far[i] > 0 else '▼'}{found.names[i]}" for i in columns if abs(far[i]) > NOTABLE]
        for far, columns in zip(apart, np.argsort(-np.abs(apart))[:, :NODE_COLUMNS], strict=True)
    ]


def _profiles(result: Result, centers: ndarray) -> Profiles:
    """`centers` have all columns, with any arcsinh left on."""
    how = result.preparation
    kept, titles = np.flatnonzero(_meaningful(result.schema)), result.schema.titles
    rows = max(LEAST_ROWS, SAMPLE_VALUES // len(titles)) if len(kept) else 1
    step = -(-len(result.sample_rows) // rows)
    sample = how.restore_linear(result.sample_rows[::step].astype(float))
    variance = sample.var(axis=0)
    if principal := how.principal:  # what they leave out is taken to lie evenly in all columns
        left = max(1 / max(principal.explained.sum(), 1e-9) - 1, 0)
        variance += left * np.mean(variance / principal.spread**2) * principal.spread**2
    names = [titles[i] for i in kept]
    return Profiles(names, centers[:, kept], sample.mean(axis=0)[kept], np.sqrt(variance[kept]))


def units(level: Level) -> str:
    cofactor = level.result.preparation.cofactor
    if np.ndim(cofactor):
        return "as arcsinh(value / the column's cofactor)"
    return f"as arcsinh(value / {cofactor:g})" if cofactor else "in the input's units"


def _meaningful(schema: Schema) -> ndarray:
    if not schema.names:
        return np.full(len(schema.positions), len(schema.positions) <= FEW_UNNAMED)
    kept = np.array([not _ELEMENT.fullmatch(name) for name in schema.names])
    series = defaultdict(list)
    for place, name in enumerate(schema.names):
        stem = name.rstrip("0123456789")
        if 0 < len(name) - len(stem) < 10:
            series[stem].append((place, int(name[len(stem) :])))
    for places, numbers in (np.transpose(members) for members in series.values()):
        if len(places) >= LONG_SERIES and (np.diff(numbers) == 1).all():
            kept[places] = False
    return kept
