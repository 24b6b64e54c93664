"""The small charts, as the figures that Plotly draws when they come into view."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from .colours import PALETTE
from .markup import as_script

MOST_STEPS = 120  # of a line


def figure(traces: Sequence[dict[str, Any]], x: str, y: str, **layout: Any) -> str:
    """`x` and `y` name the axes. No text in it may come from the user."""
    axes = {
        f"{side}axis": {"title": {"text": name}} | layout.pop(f"{side}_axis", {})
        for side, name in (("x", x), ("y", y))
    }
    spec = {"data": traces, "layout": axes | layout}
    return f'<div class="chart"><script type="application/json">{as_script(spec)}</script></div>'


def lines(name: str, number: int, x: ndarray, series: ndarray) -> dict[str, Any]:
    """One trace, with a line for each row of `series`."""
    shown = np.unique(np.linspace(0, len(x) - 1, MOST_STEPS).astype(int))
    return {
        "name": name,
        "mode": "lines" if len(shown) > 1 else "markers",
        "line": {"color": PALETTE[number % len(PALETTE)], "width": 1.5},
        "x": [*x[shown].tolist(), None] * len(series),
        "y": [value for row in series[:, shown] for value in (*map(short, row), None)],
    }


def short(value: float) -> float | None:
    return float(f"{value:.4g}") if np.isfinite(value) else None
