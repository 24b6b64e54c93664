"""The page. Its size follows the clusters and the islands up to a limit, and never the rows."""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np

from ..io.result import Result
from ..linking.scores import silhouette
from ..tree.diagnosis import more_to_see, overall_stability
from ..tree.model import TreeModel
from . import charts, clusters, search, splits
from .level import Level
from .markup import table, text
from .profiles import profiles
from .projection import Projection, project
from .scatter import Scatter, scatter

MOST_SIZES = 12
MOST_LEVELS = 300  # in the chart
_SETTINGS = "preset", "scale", "metric", "missing", "seed", "islands", "scheme", "layout"
_SETTINGS_IF_GIVEN = "arcsinh", "compensate", "components", "describe", "truth"


def page(level: Level) -> str:
    run, projection, profiled = level.run, project(level), profiles(level)
    picture = scatter(projection, level.count)
    marks = clusters.marks(picture.colours[: level.shown])
    sections = (
        _overview(level),
        _picture(level, projection, picture),
        clusters.listing(level, profiled, marks),
        clusters.heat_map(level, profiled, marks),
        clusters.samples(level, marks),
        _front(run),
        _splits(level, picture.colours),
        *(section(run) for section in (search.islands, search.migration, search.timings)),
    )
    style = files(__package__).joinpath("style.css").read_text()
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{_title(run)}</title><style>{style}</style></head><body>\n"
        + "\n".join(filter(None, sections))
        + "\n</body></html>\n"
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
        names = (name + ", estimated" * (not level.own) for name in ("ARI", "NMI"))
        figures |= {name: f"{x:.3f}" for name, x in zip(names, level.scores, strict=True)}
    given = [*_SETTINGS, *(name for name in _SETTINGS_IF_GIVEN if getattr(run.config, name))]
    settings = ", ".join(text(f"{name} {getattr(run.config, name)}") for name in given)
    route = f" Route: {text(run.route)}." if run.route else ""
    other = (
        f"<p><b>The run's own level has {len(run.sizes):,} clusters. What is shown of this one is "
        f"estimated from samples{', but for its sizes' * bool(run.tree)};</b> "
        f"<code>predict --clusters {level.count}</code> labels every row.</p>"
    )
    return (
        f"<h1>{_title(run)}</h1><dl>"
        + "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in figures.items())
        + f"</dl><p>With {settings}, ranks {len(run.devices)} ({text(run.devices[0])}).{route}</p>"
        + other * (not level.own)
    )


def _picture(level: Level, projection: Projection, picture: Scatter) -> str:
    rings = ", and rings are prototypes" * bool(len(projection.prototypes))
    cut = f" {picture.numbered} of the {level.count:,} clusters have room for their number."
    return (
        f"<figure>{picture.svg}<figcaption>{len(projection.rows):,} of the rows, "
        f"{projection.method}. Noise is grey{rings}.{cut * (picture.numbered < level.count)}"
        "</figcaption></figure>"
    )


def _front(result: Result) -> str:
    if not (front := result.front):
        return ""
    model, more = result.model, {}
    if isinstance(model, TreeModel) and result.stability is not None:
        more = more_to_see(model, front)
    spaced = np.geomspace(1, len(front.clusters), MOST_LEVELS).round().astype(int) - 1
    shown = np.union1d(spaced, np.flatnonzero(front.distinct))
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
        + charts.front(front.clusters[shown], front.misfit[shown], front.distinct[shown])
        + table(
            ["Distinct level", "Misfit", "Rows in its clusters" + ", about" * (not result.tree)],
            rows,
        )
    )


def _sizes(run: Result, count: int) -> str:
    own = count == len(run.sizes)
    sizes = run.sizes if own else run.at_level(count).sizes
    shown = [f"{size:,.0f}" for size in sizes[:MOST_SIZES]]
    return " · ".join(shown + ["…"] * (len(sizes) > MOST_SIZES))


def _splits(level: Level, colours: Sequence[str]) -> str:
    if not (front := level.run.front):
        return ""
    counts = np.union1d(front.clusters[front.distinct], level.count).tolist()
    if len(counts) < 2:
        return ""
    diagram = splits.diagram(counts, splits.flows(level.run, counts), level.count, colours)
    estimated = (
        f" Those are estimates, and a ribbon under {splits.LEAST_FLOW:.0%} of both its clusters is "
        "left out."
    )
    return (
        "<h2>How the levels split</h2><p>A bar is a cluster, taller with more rows, and a ribbon "
        f"holds the rows that two share.{estimated * (not level.run.tree)} Each level has its own "
        f'numbers.</p><div class="table long">{diagram}</div>'
    )
