"""Charts as SVG. Every text that comes in is escaped here."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from .colours import GREY, colour
from .markup import swatch, text

MOST_STEPS = 120  # of a line
_SIDES = np.array([(1, -1), (-1, -1), (1, 1), (-1, 1), (0, -1), (0, 1), (1, 0), (-1, 0)])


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
            for value, label in _powers(*span) if powers else _ticks(*span, whole_x and not axis):
                at = self.place(np.full(2, value))[axis]
                if axis:
                    parts += [f'<path class="grid" d="M{self.left} {at:.0f}H{right}"/>']
                    parts += [_text(self.left - 6, at + 4, label, "end")]
                else:
                    parts += [f'<path class="grid" d="M{at:.0f} {self.edge}V{floor}"/>']
                    parts += [_text(at, floor + 16, label)]
        return "".join(parts)

    def names(self, x: str, y: str) -> str:
        side = f'<g transform="rotate(-90)">{_text(-self.height / 2, 14, y[:60])}</g>'
        return _text(self.width / 2, self.height - 6, x[:80]) + side

    def svg(self, title: str, parts: Iterable[str]) -> str:
        return (
            f'<svg viewBox="0 0 {self.width} {self.height}" role="img" '
            f'aria-label="{text(title)}">{"".join(parts)}</svg>'
        )


class Tags:
    """Numbers beside points, on the side that hides fewest of the chart's `dots`. One that would
    cover another, or leave the frame, is left out.
    """

    def __init__(self, frame: Frame, size: int, dots: ndarray) -> None:
        self._corner, self._size, self._dots = (frame.width, frame.height), size, dots
        self._lows, self._highs = np.empty((2, 0, 2))
        self.parts: list[str] = []

    def add(self, point: ndarray, digits: str, margin: int = 3) -> None:
        extent = np.array([0.72 * len(digits), 1.2]) * self._size + 2
        low = np.rint(point + (extent / 2 + margin) * _SIDES - extent / 2)[:, None]
        high = low + extent
        clear = ((high <= self._lows) | (low >= self._highs)).any(axis=2).all(axis=1)
        clear &= ((low >= 0) & (high <= self._corner)).all(axis=(1, 2))
        if clear.any():
            hidden = ((self._dots > low - 2) & (self._dots < high + 2)).all(axis=2).sum(axis=1)
            side = np.where(clear, hidden, np.inf).argmin()
            self._lows = np.vstack([self._lows, low[side]])
            self._highs = np.vstack([self._highs, high[side]])
            x, y = low[side, 0] + (1, self._size)
            place = f'font-size="{self._size}" x="{x:.0f}" y="{y:.0f}"'
            self.parts.append(f'<text class="tag" {place}>{digits}</text>')


def lines(
    title: str, x: ndarray, series: ndarray, limits: Sequence[float], first_colour: int
) -> str:
    """One line for each row of `series`."""
    low, high = padded(np.array([x[0], limits[0]]), np.array([x[-1], limits[1]]), 0.03)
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
    frame = Frame(*padded(points.min(axis=0), points.max(axis=0), 0.08), 1000, 340, 84, 46)
    places = frame.place(points)
    path = "L".join(f"{x:.0f} {y:.0f}" for x, y in places)
    parts = [frame.grid((8, 5), powers=True), frame.names("clusters", "misfit")]
    parts += [f'<path class="line" stroke="{GREY}" d="M{path}"/>']
    parts += [f'<path class="dots" stroke="{colour(0)}" d="M{path.replace("L", "h0M")}h0"/>']
    tags = Tags(frame, 14, places)
    for count, (x, y) in zip(clusters[distinct], places[distinct], strict=True):
        parts += [f'<circle fill="{colour(1)}" cx="{x:.0f}" cy="{y:.0f}" r="6"/>']
        tags.add(np.array([x, y]), str(count), 6)
    return frame.svg("The misfit at each count of clusters", parts + tags.parts)


def legend(entries: Iterable[tuple[int, str]]) -> str:
    keys = (f"<span>{swatch(colour(number))}{text(name)}</span>" for number, name in entries)
    return f'<p class="legend">{"".join(keys)}</p>'


def bar(shares: Sequence[float], first_colour: int = 0) -> str:
    """Stacked, as shares of a table cell's width."""
    parts = (
        f'<b style="width:{100 * share:.1f}%;background:{colour(number)}"></b>'
        for number, share in enumerate(shares, first_colour)
    )
    return f'<div class="bar">{"".join(parts)}</div>'


def padded(low: ndarray, high: ndarray, share: float) -> tuple[ndarray, ndarray]:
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


def _text(x: float, y: float, label: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{text(label)}</text>'
