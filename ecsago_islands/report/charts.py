"""Charts as SVG. Every text that comes in is escaped here."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
from numpy import ndarray

from .projection import Projection

GREY = "#b4b8bf"
MOST_STEPS = 120  # of a line
_FIRST_COLOURS = ("#2a6fdb", "#e8710a", "#1e9e5a", "#d6336c", "#7c4dcc", "#0b9bb0", "#a3772a")


def colour(number: int) -> str:
    if number < len(_FIRST_COLOURS):
        return GREY if number < 0 else _FIRST_COLOURS[number]
    return f"hsl({number * 137.508 % 360:.0f},65%,{(38, 48, 58)[number % 3]}%)"


@dataclass(frozen=True)
class Frame:
    """Maps data to the pixels inside a chart's margins."""

    low: ndarray
    high: ndarray
    width: int
    height: int
    left: int = 58
    bottom: int = 24
    edge: int = 12

    def place(self, points: ndarray) -> ndarray:
        share = (points - self.low) / (self.high - self.low)
        span = self.width - self.left - self.edge, self.edge + self.bottom - self.height
        return share * span + (self.left, self.height - self.bottom)

    def grid(self, counts: tuple[int, int], whole_x: bool = False, powers: bool = False) -> str:
        """About as many numbered lines across each axis. With `powers`, the data is in log10."""
        parts, floor, right = [], self.height - self.bottom, self.width - self.edge
        for axis, count in enumerate(counts):
            span = self.low[axis], self.high[axis], count
            for value, text in _powers(*span) if powers else _ticks(*span, whole_x and not axis):
                at = self.place(np.full(2, value))[axis]
                if axis:
                    parts += [f'<path class="grid" d="M{self.left} {at:.0f}H{right}"/>']
                    parts += [_text(self.left - 6, at + 4, text, "end")]
                else:
                    parts += [f'<path class="grid" d="M{at:.0f} {self.edge}V{floor}"/>']
                    parts += [_text(at, floor + 16, text)]
        return "".join(parts)

    def names(self, x: str, y: str) -> str:
        side = f'<g transform="rotate(-90)">{_text(-self.height / 2, 14, y[:60])}</g>'
        return _text(self.width / 2, self.height - 6, x[:80]) + side

    def svg(self, title: str, parts: Iterable[str]) -> str:
        return (
            f'<svg viewBox="0 0 {self.width} {self.height}" role="img" '
            f'aria-label="{escape(title)}">{"".join(parts)}</svg>'
        )


def scatter(projection: Projection) -> str:
    """The rows as dots, the prototypes as rings, and each cluster's number."""
    rows, labels, clusters = projection.rows, projection.labels, projection.clusters
    # A stray row far out would squeeze the rest into a corner.
    ends = np.vstack([np.quantile(rows, [0.001, 0.999], axis=0), projection.prototypes])
    x_name, y_name = projection.axes
    margins = (84, 46) if x_name else (12, 12)
    frame = Frame(*_padded(ends.min(axis=0), ends.max(axis=0), 0.04), 1000, 620, *margins)
    parts = [frame.grid((8 * bool(x_name), 6 * bool(y_name))), frame.names(x_name, y_name)]
    inside = ((rows >= frame.low) & (rows <= frame.high)).all(axis=1)
    for label in np.unique(labels).tolist():
        dots = "".join(
            f"M{x:.0f} {y:.0f}h0" for x, y in frame.place(rows[inside & (labels == label)])
        )
        name = "noise" if label < 0 else f"cluster {label}"
        parts += [
            f'<path class="dots" stroke="{colour(label)}" d="{dots}"><title>{name}</title></path>'
        ]
    rings = frame.place(projection.prototypes)
    radius = 3.5 if len(rings) <= 150 else 2.5
    for (x, y), fill in zip(rings, map(colour, clusters.tolist()), strict=True):
        parts += [f'<circle fill="{fill}" cx="{x:.0f}" cy="{y:.0f}" r="{radius}"/>']
    for cluster in range(clusters.max() + 1):
        own = rings[clusters == cluster]
        x, y = own[np.square(own - own.mean(axis=0)).sum(axis=1).argmin()]
        parts += [f'<text class="tag" x="{x + 8:.0f}" y="{y - 7:.0f}">{cluster}</text>']
    return frame.svg("The clusters, the noise and the prototypes", parts)


def lines(
    title: str, x: ndarray, series: ndarray, limits: Sequence[float], first_colour: int
) -> str:
    """One line for each row of `series`."""
    low, high = _padded(np.array([x[0], limits[0]]), np.array([x[-1], limits[1]]), 0.03)
    frame = Frame(low, high, 330, 150)
    shown = np.unique(np.linspace(0, len(x) - 1, MOST_STEPS).astype(int))
    parts = [frame.grid((4, 3), whole_x=True)]
    for number, values in enumerate(series, first_colour):
        points = frame.place(np.column_stack([x, values])[shown])
        path = "L".join(f"{a:.0f} {b:.0f}" for a, b in points)
        parts += [f'<path class="line" stroke="{colour(number)}" d="M{path}h0"/>']
    return frame.svg(title, parts)


def front(clusters: ndarray, misfit: ndarray, distinct: ndarray) -> str:
    """Both axes are logarithmic, so that a bend shows at any level."""
    points = np.log10(np.column_stack([clusters, misfit]))
    frame = Frame(*_padded(points.min(axis=0), points.max(axis=0), 0.08), 1000, 340, 84, 46)
    places = frame.place(points)
    path = "L".join(f"{x:.0f} {y:.0f}" for x, y in places)
    parts = [frame.grid((8, 5), powers=True), frame.names("clusters", "misfit")]
    parts += [f'<path class="line" stroke="{GREY}" d="M{path}"/>']
    parts += [f'<path class="dots" stroke="{colour(0)}" d="M{path.replace("L", "h0M")}h0"/>']
    for count, (x, y) in zip(clusters[distinct], places[distinct], strict=True):
        parts += [f'<circle fill="{colour(1)}" cx="{x:.0f}" cy="{y:.0f}" r="6"/>']
        parts += [f'<text class="tag" x="{x + 8:.0f}" y="{y - 9:.0f}">{count}</text>']
    return frame.svg("The misfit at each count of clusters", parts)


def legend(entries: Iterable[tuple[int, str]]) -> str:
    keys = (f"<span>{swatch(number)}{escape(name)}</span>" for number, name in entries)
    return f'<p class="legend">{"".join(keys)}</p>'


def swatch(number: int) -> str:
    return f'<i style="background:{colour(number)}"></i>'


def bar(shares: Sequence[float], first_colour: int = 0) -> str:
    """Stacked, as shares of a table cell's width."""
    parts = (
        f'<b style="width:{100 * share:.1f}%;background:{colour(number)}"></b>'
        for number, share in enumerate(shares, first_colour)
    )
    return f'<div class="bar">{"".join(parts)}</div>'


def _padded(low: ndarray, high: ndarray, share: float) -> tuple[ndarray, ndarray]:
    margin = np.where(high > low, share * (high - low), np.maximum(np.abs(low) / 10, 1))
    return low - margin, high + margin


def _ticks(low: float, high: float, count: int, whole: bool) -> list[tuple[float, str]]:
    if not count:
        return []
    least = max((high - low) / (count + 1), whole)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    digits = max(6, 2 + int(math.log10(max(-low, high, step) / step)))
    steps = range(math.ceil(low / step), math.floor(high / step) + 1)
    return [(n * step, f"{n * step:,.{digits}g}") for n in steps]


def _powers(low: float, high: float, count: int) -> list[tuple[float, str]]:
    factors = (1, 2, 5) if 2 * (high - low) <= count else (1,)
    decades = range(math.floor(low), math.ceil(high), math.ceil((high - low) / count))
    values = (factor * 10.0**decade for decade in decades for factor in factors)
    return [(math.log10(v), f"{v:g}") for v in values if low <= math.log10(v) <= high]


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'
