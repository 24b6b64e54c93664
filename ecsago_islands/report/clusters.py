"""The sections that say what each cluster is."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from ..utils.geometry import distances2
from .level import Level, Typical
from .markup import name, number, shaded, swatch, table, text
from .profiles import Profiles, units

TELLING_COLUMNS, NEAREST_CLUSTERS = 3, 3
UNSCROLLED = 30  # clusters
HEAT_COLUMNS, FULL_SHADE = 60, 2.5  # standard deviations

Column = tuple[str, str, Sequence[str]]  # its head, a sentence about it, and each cluster's cell


def listing(level: Level, profiles: Profiles, marks: Sequence[str]) -> str:
    """`marks` are all clusters' numbers, with their colours and names."""
    result, sizes = level.result, level.sizes[level.shown]
    columns: list[Column] = [
        ("Cluster", "", [marks[k] for k in level.shown]),
        ("Rows", "", [f"{size:,}" for size in sizes]),
        ("Share", "", [f"{size / result.rows:.1%}" for size in sizes]),
    ]
    if result.stability is not None:
        columns += [("Stability", "", [f"{x:.2f}" for x in result.stability[level.shown]])]
    columns += _classes(level)
    about = _genes(level) + _topics(level)
    columns += about or _telling(level, profiles) or _nearest(level, marks)
    if level.typical and level.typical.texts is None:
        columns += [_exemplars(level.typical, level.shown)]
    heads, notes, cells = zip(*columns, strict=True)
    cut = f"These are the largest {len(sizes)} of {level.count:,}." * (level.count > len(sizes))
    long = len(sizes) > UNSCROLLED
    note = " ".join(filter(None, [*notes, cut, "The table scrolls." * long]))
    rows = zip(*cells, strict=True)
    return f"<h2>Clusters</h2><p>{note}</p>{table(heads, rows, 'long' if long else 'whole')}"


def marks(colours: Sequence[str], names: Sequence[str]) -> list[str]:
    return [
        f"<span>{swatch(colour)}{cluster}{' ' + name(own) if own else ''}</span>"
        for cluster, (colour, own) in enumerate(zip(colours, names, strict=True))
    ]


def _classes(level: Level) -> list[Column]:
    if not level.classes:
        return []
    found = map(level.classes.get, level.shown.tolist())
    cells = [f"{name(one[0])} <small>{one[1]:.0%}</small>" if one else "" for one in found]
    return [("Commonest class", "", cells)]


def _genes(level: Level) -> list[Column]:
    genes = level.terms("genes")
    cells = [
        "".join(
            f"<span><b>{name(gene)}</b> <small>{inside:.0%}·{outside:.0%}</small></span> "
            for gene, inside, outside in genes[cluster]
        )
        for cluster in (level.shown if genes else ())
    ]
    note = (
        "After each marker gene are the shares of the cells that express it, in the cluster and in "
        f"the others, among {len(level.drawn.get('rows', ())):,} cells."
    )
    return [("Marker genes", note, [f'<div class="terms">{c}</div>' for c in cells])] * bool(cells)


def _topics(level: Level) -> list[Column]:
    if not (typical := level.typical) or typical.texts is None:
        return []
    cells, words = [], level.terms("words") or [[]] * len(level.sizes)
    for cluster in level.shown.tolist():
        items = "".join(
            f"<li><q>{text(typical.texts[cluster, i])}</q> "
            f"<small>{_row_name(typical, cluster, i)}</small></li>"
            for i in np.flatnonzero(typical.rows[cluster] >= 0).tolist()
        )
        best = " · ".join(f"<b>{name(word)}</b>" for word, _, _ in words[cluster])
        cells.append(f"{best}<ul>{items}</ul>")
    note = (
        f"The words are those that set a cluster apart, in {len(level.drawn.get('rows', ())):,} "
        f"texts. Under them are its most typical rows, by {_row_key(typical)}."
    )
    return [("Words and exemplars", note, cells)]


def _exemplars(typical: Typical, shown: ndarray) -> Column:
    cells = [
        " ".join(_row_name(typical, cluster, i, "") for i in np.flatnonzero(rows >= 0).tolist())
        for cluster, rows in zip(shown.tolist(), typical.rows[shown], strict=True)
    ]
    cells = [f'<div class="terms"><small>{cell}</small></div>' for cell in cells]
    return (
        "Exemplars",
        f"Exemplars are a cluster's most typical rows, by {_row_key(typical)}.",
        cells,
    )


def _row_key(typical: Typical) -> str:
    return "row number from 0" if typical.ids is None else "ID"


def _row_name(typical: Typical, cluster: int, place: int, prefix: str = "row ") -> str:
    given = typical.ids is not None and typical.ids[cluster, place]
    return name(given or f"{prefix}{typical.rows[cluster, place]}")


def _telling(level: Level, profiles: Profiles) -> list[Column]:
    apart = profiles.apart

    def cell(cluster: int, column: int) -> str:
        far, deviation = apart[cluster, column], profiles.deviation[column]
        return (
            f"<span><b>{'▲' if far > 0 else '▼'} {name(profiles.names[column])}</b></span><br>"
            f"{number(profiles.centers[cluster, column], deviation)} "
            f"<small>against {number(profiles.mean[column], deviation)}, {far:+.1f} sd</small>"
        )

    note = (
        "A cluster is set apart by the columns in which its centre lies farthest from the mean of "
        f"all rows, in standard deviations (sd). Values are {units(level)}."
    )
    farthest = np.argsort(-np.abs(apart), axis=1)[:, :TELLING_COLUMNS]
    return [
        ("What sets it apart" * (not i), note * (not i), [cell(*at) for at in enumerate(columns)])
        for i, columns in enumerate(farthest.T)
    ]


def _nearest(level: Level, marks: Sequence[str]) -> list[Column]:
    """For columns that mean nothing one by one."""
    centers = level.result.prepared_centers
    d2 = distances2(centers[level.shown], centers)
    d2[np.arange(len(d2)), level.shown] = d2[:, level.sizes == 0] = np.inf
    nearest = np.argsort(d2, axis=1)[:, : min(NEAREST_CLUSTERS, level.count - 1)]
    cells = [" ".join(marks[k] for k in row) for row in nearest]
    note = (
        "The columns are a vector's elements. If the input has a column of text, cluster with "
        "<code>--describe COLUMN</code> to see each cluster's words."
    )
    return [("Nearest clusters", note, [f'<div class="terms">{cell}</div>' for cell in cells])]


def heat_map(level: Level, profiles: Profiles, marks: Sequence[str]) -> str:
    if len(profiles.names) < 3 or level.count < 2:
        return ""
    apart, total = profiles.apart, len(profiles.names)
    columns = np.arange(total)
    if total > HEAT_COLUMNS:  # every cluster's farthest column, then every one's second...
        ranked = np.argsort(-np.abs(apart), axis=1)[:, :HEAT_COLUMNS].T.ravel()
        columns = np.array(list(dict.fromkeys(ranked.tolist()))[:HEAT_COLUMNS])
    rows = (
        [marks[cluster]]
        + [
            shaded(number(center[i], profiles.deviation[i], 1), far[i] / FULL_SHADE)
            for i in columns
        ]
        for cluster, center, far in zip(level.shown, profiles.centers, apart, strict=True)
    )
    cut = f" These are the {len(columns)} of {total:,} columns that set the clusters apart most."
    return (
        f"<h2>Clusters by columns</h2><p>Each cluster's centre, {units(level)}. Red is above the "
        f"mean of all rows and blue below, in full from {FULL_SHADE} standard deviations."
        f"{cut * (total > len(columns))}</p>"
        + table(["Cluster", *(name(profiles.names[i]) for i in columns)], rows, "heat upright long")
    )
