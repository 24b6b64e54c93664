"""The clusters of each input file, and the warning that they follow the files."""

from collections.abc import Sequence

import numpy as np

from ..graph.scores import entropy
from ..preprocess.cleaning import SKIPPED
from .level import Level
from .markup import name, shaded, table

MOST_SOURCES, SOURCE_CELLS = 1000, 20_000
FOLLOWING = 0.5  # of what the files could tell of the clusters. Unlike shares alone give far less


def batch_warning(level: Level) -> str:
    """By the mutual information of files and clusters, less what chance alone would give."""
    if level.by_source is None:
        return ""
    counts = level.by_source[:, -SKIPPED:].astype(float)
    files, clusters = (sums[sums > 0] for sums in (counts.sum(axis=1), counts.sum(axis=0)))
    if min(len(files), len(clusters)) < 2:
        return ""
    shared = entropy(files) + entropy(clusters) - entropy(counts[counts > 0])
    shared -= (len(files) - 1) * (len(clusters) - 1) / (2 * counts.sum())
    if (share := shared / min(entropy(files), entropy(clusters))) < FOLLOWING:
        return ""
    return (
        f"the clusters follow the input files ({share:.0%} of the most that they could), as a "
        "batch effect makes them do. Unless the files truly hold different kinds of row, correct "
        "for the batch and cluster again"
    )


def samples(level: Level, marks: Sequence[str]) -> str:
    if level.by_source is None or not (sources := level.run.sources):
        return ""
    counts = level.by_source[:MOST_SOURCES]
    clusters = counts[:, -SKIPPED:]
    kept = level.shown[level.shown < clusters.shape[1] - (clusters.shape[1] < level.count)]
    kept = kept[: SOURCE_CELLS // len(counts)]
    rest = {
        "Others": clusters.sum(axis=1) - clusters[:, kept].sum(axis=1),
        "Noise": counts[:, 1],
        "Skipped": counts[:, 0],
    }
    rest = {head: column for head, column in rest.items() if column.any()}
    counts = np.column_stack([clusters[:, kept], *rest.values()])
    shares = counts / np.maximum(sources.rows[: len(counts), None], 1)
    usual = counts.sum(axis=0) / max(counts.sum(), 1)
    # A few rows more or less in a rare cluster are chance, and get no colour.
    expected = np.outer(sources.rows[: len(counts)], usual)
    strength = np.log2((counts + 10) / (expected + 10)) / 2
    rows = (
        [name(source), f"{total:,}"]
        + [shaded(f"{p:.1%}<br><small>{n:,}</small>", x) for n, p, x in zip(*cells, strict=True)]
        for source, total, *cells in zip(
            sources.names, sources.rows, counts, shares, strength, strict=False
        )
    )
    cut = f" These are the first {len(counts):,} of {len(sources.names):,}."
    return (
        "<h2>Samples by clusters</h2><p>Each file's rows in each cluster, as a share and "
        f"{'a count' if level.exact else 'an estimated count'}. Red is more than that cluster's "
        "share of all files and blue less, in full at four times or a quarter."
        f"{cut * (len(sources.names) > len(counts))}</p>"
        + table(["Sample", "Rows", *(marks[k] for k in kept), *rest], rows, "heat")
    )
