"""What the command clusters when it is given no input."""

import numpy as np

from ..config import Config
from .arrays import array_table
from .table.columns import Request
from .table.record import Table

SAMPLE_NAME = "built-in sample"


def noisy_sample(config: Config) -> Table:
    """Six round clusters of unequal size on a circle, in 15% uniform noise."""
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 6, endpoint=False)
    centers = 12 * np.column_stack([np.cos(angles), np.sin(angles)])
    clusters = np.repeat(centers, [2200, 1800, 1500, 1200, 1000, 800], axis=0)
    rows = np.vstack([rng.normal(clusters), rng.uniform(-18, 18, (1500, 2))])
    return array_table(rng.permutation(rows), SAMPLE_NAME, Request(config), ("x", "y"))
