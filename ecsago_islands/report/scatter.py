"""The picture of the rows, as SVG."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from .annotations import MOST_CLUSTERS
from .charts import Frame, Tags, padded
from .colours import GREY, cluster_colours
from .projection import Projection

FEW_CLUSTERS = 40  # with more, the picture is taller and its numbers smaller


@dataclass(frozen=True)
class Scatter:
    svg: str
    colours: list[str]  # of every cluster
    numbered: int  # clusters whose number found room


def scatter(projection: Projection, count: int) -> Scatter:
    """The rows as dots, the prototypes as rings, and each cluster's number where there is room."""
    rows, many = projection.rows, count > FEW_CLUSTERS
    # A stray row far out would squeeze the rest into a corner.
    ends = np.vstack([np.quantile(rows, [0.001, 0.999], axis=0), projection.prototypes])
    x_name, y_name = projection.axes
    margins = (84, 46) if x_name else (12, 12)
    low, high = padded(ends.min(axis=0), ends.max(axis=0), 0.04)
    frame = Frame(low, high, 1000, 860 if many else 620, *margins)
    inside = ((rows >= frame.low) & (rows <= frame.high)).all(axis=1)
    dots, labels = frame.place(rows[inside]), projection.labels[inside]
    rings = frame.place(projection.prototypes)
    points, owners = np.vstack([dots, rings]), np.append(labels, projection.clusters)
    colours = cluster_colours(points, owners, count)

    parts = [frame.grid((8 * bool(x_name), 6 * bool(y_name))), frame.names(x_name, y_name)]
    for label in np.unique(labels).tolist():
        path = "".join(f"M{x:.0f} {y:.0f}h0" for x, y in dots[labels == label])
        name, stroke = ("noise", GREY) if label < 0 else (f"cluster {label}", colours[label])
        parts += [f'<path class="dots" stroke="{stroke}" d="{path}"><title>{name}</title></path>']
    for (x, y), cluster in zip(rings, projection.clusters.tolist(), strict=True):
        parts += [f'<circle fill="{colours[cluster]}" cx="{x:.0f}" cy="{y:.0f}" r="3.8"/>']
    tags = Tags(frame, 11 if many else 14, np.vstack([dots, *[rings] * 5]))
    for cluster in np.unique(owners[(owners >= 0) & (owners < MOST_CLUSTERS)]).tolist():
        tags.add(_densest(points[owners == cluster]), str(cluster))
    svg = frame.svg("The clusters, the noise and the prototypes", [*parts, *tags.parts])
    return Scatter(svg, colours, len(tags.parts))


def _densest(points: ndarray) -> ndarray:
    """The median of a ring, or of a cluster in two parts, would lie outside it."""
    some = points[:: -(-len(points) // 200)]
    return some[np.sqrt(np.linalg.norm(some[:, None] - some, axis=2)).sum(axis=1).argmin()]
