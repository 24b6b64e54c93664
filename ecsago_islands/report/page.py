"""The page. Its size follows the clusters and the islands up to a limit, and never the rows."""

import shlex
from importlib.resources import files
from pathlib import Path

import numpy as np
from plotly.offline import get_plotlyjs

from ..analysis.notes import noted_texts
from ..graph.scores import silhouette
from ..results.record import Result
from ..tree.diagnosis import more_to_see, overall_stability
from ..tree.model import TreeModel
from . import charts, clusters, search
from .colours import cluster_colours
from .explorer import explorer_data
from .level import Level
from .markup import name, table, text
from .profiles import profiles
from .projection import RowMap, project
from .samples import batch_warning, samples

MOST_SIZES = 12
MOST_LEVELS = 300  # in the chart
STRANGEST_ROWS = 50
_SETTINGS = "preset", "scale", "metric", "missing", "seed", "islands", "scheme", "layout"
_SETTINGS_IF_GIVEN = "arcsinh", "compensate", "components", "describe", "truth"
# Plotly can fetch maps and fonts. This keeps the page off the network.
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; "
    "img-src data: blob:"
)


def page(level: Level, path: Path) -> str:
    """`path` is the result's, for the `edit` command that the page shows."""
    run, projection, profiled = level.run, project(level), profiles(level)
    colours = cluster_colours(projection.points, projection.labels, len(level.sizes))
    marks = clusters.marks(colours, list(level.result.all_names))
    sections = (
        _overview(level),
        _explorer(level, projection),
        clusters.listing(level, profiled, marks),
        clusters.heat_map(level, profiled, marks),
        samples(level, marks),
        _strangest(level, marks),
        _front(run),
        *(section(run) for section in (search.islands, search.migration, search.timings)),
    )
    words = ["ecsago-islands", "edit", str(path), "-o", str(path.with_suffix(".edited.h5"))]
    words += [] if level.own else ["--clusters", str(level.count)]
    data = explorer_data(level, projection, colours, shlex.join(words))
    style, script = (
        files(__package__).joinpath(n).read_text("utf-8") for n in ("style.css", "explorer.js")
    )
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{_title(run)}</title><style>{style}</style></head><body>\n"
        + "\n".join(filter(None, sections))
        + f'\n<script type="application/json" id="data">{data}</script>'
        + f"\n<script>{get_plotlyjs()}</script>\n<script>{script}</script>\n</body></html>\n"
    )


def _title(run: Result) -> str:
    dataset = run.config.dataset
    return f"Clusters in {text(run.source)}" + (f", dataset {text(dataset)}" if dataset else "")


def _overview(level: Level) -> str:
    run, result = level.run, level.result
    score = silhouette(result.sample_rows, result.sample_labels)
    figures = {
        "clusters": f"{level.count:,}",
        "rows": f"{run.rows:,}",
        "columns": f"{len(run.schema.positions):,}",
        "noise": f"{run.noise / run.rows:.1%}",
        **({"rows skipped": f"{run.skipped:,}"} if run.skipped else {}),
        **({} if score is None else {"silhouette, sampled": f"{score:.2f}"}),
    }
    if result.stability is not None:
        figures["stability"] = f"{overall_stability(result.stability, result.sizes):.2f}"
    if level.scores is not None:
        names = (name + ", estimated" * (not level.scored) for name in ("ARI", "NMI"))
        figures |= {name: f"{x:.3f}" for name, x in zip(names, level.scores, strict=True)}
    given = [*_SETTINGS, *(name for name in _SETTINGS_IF_GIVEN if getattr(run.config, name))]
    settings = ", ".join(text(f"{name} {getattr(run.config, name)}") for name in given)
    route = f" Route: {text(run.route)}." if run.route else ""
    other = (
        f"<p><b>The run's own level has {len(run.sizes):,} clusters. What is shown of this one is "
        f"estimated from samples;</b> <code>predict --clusters {level.count}</code> labels every "
        "row.</p>"
    )
    warning = batch_warning(level)
    return (
        f"<h1>{_title(run)}</h1><dl>"
        + "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in figures.items())
        + f"</dl><p>With {settings}, ranks {len(run.devices)} ({text(run.devices[0])}).{route}</p>"
        + other * (not level.exact)
        + f'<p class="warning"><b>Warning:</b> {warning}.</p>' * bool(warning)
    )


def _explorer(level: Level, projection: RowMap) -> str:
    figure = (
        f'<figure><div id="map"></div><div id="labels"></div><figcaption>{projection.method}. '
        "Noise is grey. Drag to pan, scroll to zoom, and double-click to see all again."
        "</figcaption></figure>"
    )
    if not level.result.tree:
        return figure
    return (
        f'<div class="explorer">{figure}<div><div class="tools">'
        '<input id="search" type="search" placeholder="Search names, words and exemplars">'
        '<label><input id="from-root" type="checkbox"> from the root</label></div>'
        '<div id="tree"><noscript>The tree and the map need JavaScript.</noscript></div>'
        '</div></div><pre id="command"></pre>'
    )


def _strangest(level: Level, marks: list[str]) -> str:
    if not (found := level.run.annotations.get("strangest")):
        return ""
    rows, leaves, scores = (found[key][:STRANGEST_ROWS] for key in ("rows", "leaves", "scores"))
    columns = {
        "Row": [str(row) for row in rows],
        "Outlier score": [f"{score:.3f}" for score in scores],
        "Cluster": [marks[k] if k >= 0 else "noise" for k in level.result.labels_of(leaves)],
    }
    if (ids := noted_texts(level.run, "ids", rows)) is not None:
        columns["ID"] = list(map(name, ids))
    if (texts := noted_texts(level.run, "texts", rows)) is not None:
        columns["Text"] = [f"<q>{text(one)}</q>" for one in texts]
    return (
        "<h2>The strangest rows</h2><p>By outlier score, with rows numbered from 0. Over 0.5, a "
        "row is far from all others.</p>"
        + table(list(columns), zip(*columns.values(), strict=True), "short")
    )


def _front(result: Result) -> str:
    if not (front := result.front):
        return ""
    model, more = result.model, {}
    if isinstance(model, TreeModel) and result.stability is not None:
        more = more_to_see(model, front)
    spaced = np.geomspace(1, len(front.clusters), MOST_LEVELS).round().astype(int) - 1
    shown = np.union1d(spaced, np.flatnonzero(front.distinct))
    curve = {"x": front.clusters[shown].tolist(), "y": list(map(charts.short, front.misfit[shown]))}
    counts, misfit = front.clusters[front.distinct].tolist(), front.misfit[front.distinct]
    marked = {"x": counts, "y": list(map(charts.short, misfit)), "text": counts, "name": "marked"}
    marked |= {"mode": "markers+text", "textposition": "top right", "marker": {"size": 11}}
    scales = {side: {"type": "log"} for side in ("x_axis", "y_axis")}  # so that every bend shows
    rows = (
        [f"{count:,}", f"{misfit:.3g}", _sizes(result, count)]
        for count, misfit in zip(
            front.clusters[front.distinct], front.misfit[front.distinct], strict=True
        )
    )
    return (
        f"<h2>From coarse to fine</h2><p>Levels: {front.outline()}. The misfit is the spread "
        "left within the clusters, as a share of that in one. See any level with "
        "<code>report --clusters K</code>, and label at it with "
        "<code>predict --clusters K</code>.</p>"
        + "".join(f"<p>{name.capitalize()}: {line}.</p>" for name, line in more.items())
        + charts.figure([curve, marked], "clusters", "misfit", **scales, showlegend=False)
        + table(
            ["Distinct level", "Misfit", "Rows in its clusters" + ", about" * (not result.tree)],
            rows,
        )
    )


def _sizes(run: Result, count: int) -> str:
    if tree := run.tree:
        sizes = tree.size[tree.cut(count).clusters]
    else:
        sizes = run.sizes if count == len(run.sizes) else run.at_level(count).sizes
    shown = [f"{size:,.0f}" for size in sizes[:MOST_SIZES]]
    return " · ".join(shown + ["…"] * (len(sizes) > MOST_SIZES))
