"""The memory that one rank will need. benchmarks/scale.py checks these sums against real runs."""

import math
from dataclasses import dataclass

from .. import sizing
from ..backends.device import KEEPING_COLUMNS
from ..config import Config

MB = 1 << 20
CUDA_CONTEXT = 600 * MB  # on the GPU, before any array
CUDA_LIBRARIES = 315 * MB  # on the host
LOADED_LATER = {"cpu": 110 * MB, "cuda": 150 * MB}  # compiled kernels, and pinned buffers
PLANNED_COMPONENTS = 12_000  # only the run finds their number, so this is a middle course
PLANNED_ANCHORS = 4096  # of the first graph, in all of its sets
KEPT_ANCHOR_BYTES = 176  # a row's 20 anchors, their weights, and 4 distances
NICHE_FACTOR = 100  # times √rows are drawn from the niches of a long tail
NICHE_ROWS_PER_ANCHOR = 4
SCRATCH_PER_ROW, MOST_SCRATCH = 1024, 256 * MB  # of the search for anchors on a GPU

PRINCIPAL_VALUES = 1 << 25  # in the sample to which principal components are fitted
PRINCIPAL_ROWS = 1 << 14, 1 << 16  # in it, for few columns and for many
EXTRA_AXES = 20  # that the fit carries along, so that the last wanted ones converge
KEPT_PROJECTIONS = 1 << 24  # values, which spare the preparation's later passes their work


@dataclass(frozen=True)
class Needs:
    device: float  # bytes of rows and scratch; for the CPU backend they are on the host
    host: float  # further bytes on the host
    drawn: int = 0  # rows in the largest sample that `device` has room for


def principal_sample(columns: int, row_values: int, count: int) -> int:
    """The rows to fit `count` components to, if each row stores `row_values`."""
    wanted = min(max(PRINCIPAL_ROWS[0], 16 * columns), PRINCIPAL_ROWS[1])
    return max(min(wanted, PRINCIPAL_VALUES // row_values), 2 * count)


def needs(config: Config, shape: tuple[int, int], share: int, block_rows: int) -> Needs:
    """For a rank with `share` of the rows, all resident or else streamed in blocks."""
    if not (count := config.components):
        return _clustering(config, shape, share, block_rows)
    rows, columns = shape
    later = _clustering(config, (rows, count), share, block_rows)
    # The sample, as if it were dense, and the fit's matrices are gone before the rows are loaded.
    drawn = min(rows, principal_sample(columns, 1, count))
    sample = min(drawn * columns, max(PRINCIPAL_VALUES, 2 * count * columns))
    fit = 16 * sample + 32 * (drawn + columns) * min(count + EXTRA_AXES, columns)
    axes, kept = 4 * columns * count, 8 * min(share * count, KEPT_PROJECTIONS)
    host = axes + max(later.host + kept, LOADED_LATER[config.backend] + fit)
    return Needs(later.device + (axes + 32 * MB) * (config.backend == "cuda"), host, later.drawn)


def _clustering(config: Config, shape: tuple[int, int], share: int, block_rows: int) -> Needs:
    rows, columns = shape
    held = min(share, 2 * block_rows) if block_rows else share
    searched = sampled = linked = niche_rows = 0
    if config.preset == "auto":
        size = sizing.sample_size(rows, config)
        searched = min(share, size)
        sampled = searched + (size * share // rows if share < rows and size < rows else 0)
        even = min(rows, sizing.first_graph_rows(columns))
        linked = even + (niche_rows := min(NICHE_FACTOR * math.isqrt(rows), rows - even))
    row_bytes = 4 * columns
    # An island's arrays and their copies, for every island that rank 0 gathers.
    individuals = (config.islands or 1) * (config.population or 1024)
    host = LOADED_LATER[config.backend] + individuals * (5 * row_bytes + 200)
    # The graph's rows with their weights, a Gaussian like them, and the anchors' sums.
    anchors = min(PLANNED_ANCHORS, 4 * linked // 3) + niche_rows // NICHE_ROWS_PER_ANCHOR
    graph = linked * (3 * row_bytes + 1000) + anchors * 4 * row_bytes
    # Very many clusters get no graph, but their components have sums and scatter matrices.
    components = min(searched // sizing.SAMPLED_PER_COMPACT, PLANNED_COMPONENTS)
    host += max(graph, components * (6 * row_bytes + 8000))
    keeping = min(share, block_rows or share) if linked and columns >= KEEPING_COLUMNS else 0
    all_rows = held * row_bytes + keeping * KEPT_ANCHOR_BYTES
    if config.backend == "cpu":
        per_sampled_row = row_bytes + 4 * min(columns, 16) + 24
        return Needs(all_rows + sampled * per_sampled_row + 16 * MB, host)

    rounded = 2 * (columns + -columns % 32) + 4 if columns >= 16 else 0
    scored = searched if config.preset == "auto" else min(share, block_rows or share)
    sums = min(128 * MB, 256 * held * (columns + 2))
    linked = min(linked, max(2 * block_rows, sizing.GRAPH_ROWS)) if block_rows else linked
    kept = (sampled + 2 * linked + 2 * anchors) * row_bytes + scored * rounded
    kept += 64 * min(held, 1 << 21) + sums
    scratch = min(held * SCRATCH_PER_ROW, MOST_SCRATCH) if linked else 0
    transient = [
        all_rows + scratch,
        sampled * (4 * min(columns, 16) + 12) + 2 * sums + 32 * MB,
    ]
    # Streamed blocks are gone while the sample is worked on, so the two share their memory.
    device = kept + (max(transient) if block_rows else sum(transient))
    return Needs(device, host + sampled * (row_bytes + 24), max(searched, linked))
