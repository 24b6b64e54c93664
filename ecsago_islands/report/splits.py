"""How the marked levels split into each other, as an alluvial diagram in SVG."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy import ndarray

from ..io.result import Result
from .level import on_cpu
from .markup import text

MOST_NODES = 200  # of a level. Its smaller clusters share one more
LEAST_FLOW = 0.1  # of the smaller of a ribbon's two clusters
WIDTH, TOP, BAR, GAP, LEAST_HEIGHT = 1000, 26, 12, 3, 11
_TINTS = "#7f93b5", "#c2a878"


def flows(run: Result, counts: Sequence[int]) -> list[ndarray]:
    """For each two successive levels, the rows that their clusters share. With no tree, those are
    rows of the sample.
    """
    if tree := run.tree:
        nodes = tree.cut(counts[-1]).clusters
        labels, rows = [tree.cut(count).label[nodes] for count in counts], tree.size[nodes]
    else:
        sample = on_cpu(run.sample_rows)
        labels = [run.at_level(count).model.label(sample).labels for count in counts]
        rows = (labels[0] >= 0) * 1
    tables = [np.zeros(np.minimum(pair, MOST_NODES + 1)) for pair in pairwise(counts)]
    for table, pair in zip(tables, pairwise(labels), strict=True):
        np.add.at(table, tuple(np.minimum(pair, MOST_NODES)), rows)
    return tables


def diagram(
    counts: Sequence[int], tables: list[ndarray], shown: int, colours: Sequence[str]
) -> str:
    """A column of bars for each level. Those of the level of `shown` clusters are coloured."""
    sizes = [tables[0].sum(axis=1), *(table.sum(axis=0) for table in tables)]
    height = max(320, (LEAST_HEIGHT + GAP + 3) * len(sizes[-1]))
    lefts = np.linspace(50, WIDTH - 60, len(counts))
    ranks = _ranks(tables)
    spans = [_stacked(*level, height) for level in zip(sizes, ranks, strict=True)]
    parts = []
    for i, table in enumerate(tables):
        parts += _ribbons(table, lefts[i] + BAR, lefts[i + 1], spans[i : i + 2], ranks[i : i + 2])
    for count, x, span in zip(counts, lefts, spans, strict=True):
        title = f"{count:,} cluster{'s' * (count > 1)}"
        parts += [f'<text x="{x + BAR / 2:.0f}" y="14" text-anchor="middle">{text(title)}</text>']
        for node, (top, tall) in enumerate(span):
            fill = colours[node] if count == shown and node < MOST_NODES else "#596070"
            parts += [
                f'<rect x="{x:.0f}" y="{top:.0f}" width="{BAR}" height="{tall:.0f}" fill="{fill}"/>'
                f'<text class="tag" font-size="11" x="{x + BAR + 3:.0f}" '
                f'y="{top + tall / 2 + 4:.0f}">{node if node < MOST_NODES else "others"}</text>'
            ]
    return (
        f'<svg viewBox="0 0 {WIDTH} {TOP + height}" role="img" '
        f'aria-label="How the marked levels split">{"".join(parts)}</svg>'
    )


def _ranks(tables: list[ndarray]) -> list[ndarray]:
    """Each bar's place in its column: beside the coarser cluster that gives it most rows."""
    ranks = [np.arange(len(tables[0]))]
    for table in tables:
        ranks += [np.argsort(np.argsort(ranks[-1][table.argmax(axis=0)], kind="stable"))]
    return ranks


def _stacked(sizes: ndarray, ranks: ndarray, height: int) -> ndarray:
    """Each bar's top and height. The least has room for its number."""
    spare = height - len(sizes) * (LEAST_HEIGHT + GAP)
    tall = LEAST_HEIGHT + spare * sizes / (sizes.sum() or 1)
    steps = tall[np.argsort(ranks)] + GAP
    return np.column_stack([TOP + (np.cumsum(steps) - steps)[ranks], tall])


def _ribbons(
    table: ndarray, left: float, right: float, spans: list[ndarray], ranks: list[ndarray]
) -> list[str]:
    smaller = np.minimum.outer(table.sum(axis=1), table.sum(axis=0))
    table = np.where(table >= LEAST_FLOW * smaller, table, 0)

    def edges(flow: ndarray, span: ndarray, others: ndarray) -> tuple[ndarray, ndarray]:
        """Where each ribbon starts and ends along its bar."""
        tall = flow / np.maximum(flow.sum(axis=1, keepdims=True), 1e-300) * span[:, 1:]
        ends = span[:, :1] + np.cumsum(tall[:, np.argsort(others)], axis=1)[:, others]
        return ends - tall, ends

    a, b = edges(table, spans[0], ranks[1])
    c, d = (edge.T for edge in edges(table.T, spans[1], ranks[0]))
    x, middle, z = (f"{place:.0f}" for place in (left, (left + right) / 2, right))
    return [
        f'<path class="flow" fill="{_TINTS[ranks[0][at[0]] % 2]}" d="M{x} {a[at]:.0f}'
        f"C{middle} {a[at]:.0f} {middle} {c[at]:.0f} {z} {c[at]:.0f}V{d[at]:.0f}"
        f'C{middle} {d[at]:.0f} {middle} {b[at]:.0f} {x} {b[at]:.0f}"/>'
        for at in zip(*np.nonzero(table), strict=True)
    ]
