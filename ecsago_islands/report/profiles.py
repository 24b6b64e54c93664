"""Where each cluster's centre lies in the columns whose names mean something to a reader."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..preprocess.columns import Schema
from .level import Level

FEW_UNNAMED = 16  # columns, whose numbers a user may still know
LONG_SERIES = 48  # of numbered names, such as dim_0, dim_1..., which are then a vector's elements
_ELEMENT = re.compile(r".*\[\d+\]", re.DOTALL)


@dataclass(frozen=True)
class Profiles:
    names: list[str]
    centers: ndarray  # (shown clusters, columns), in the input's units
    mean: ndarray  # of the sampled rows
    deviation: ndarray

    @property
    def apart(self) -> ndarray:
        """From the mean, in standard deviations."""
        return (self.centers - self.mean) / np.where(self.deviation > 0, self.deviation, np.inf)


def profiles(level: Level) -> Profiles:
    result = level.result
    kept = np.flatnonzero(_meaningful(result.schema))
    sample = result.preparation.restore(result.sample_rows.astype(float))[:, kept]
    titles = result.schema.titles
    names, centers = [titles[i] for i in kept], result.centers[: level.shown, kept]
    return Profiles(names, centers, sample.mean(axis=0), sample.std(axis=0))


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
