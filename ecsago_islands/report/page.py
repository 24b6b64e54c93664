"""The sections of the page. Its size follows the clusters and the islands, never the rows."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

import numpy as np

from ..io.result import Result
from ..linking.diagnosis import overall_stability
from ..linking.scores import silhouette
from . import charts
from .projection import project

MOST_ISLANDS = 64
MOST_ROUTES = 64
MOST_SIZES = 12
TELLING_COLUMNS = 3


def page(result: Result) -> str:
    sections = (_overview, _picture, _clusters, _front, _islands, _migration, _timings)
    style = files(__package__).joinpath("style.css").read_text()
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Clusters in {escape(result.source)}</title><style>{style}</style></head><body>\n"
        + "\n".join(section(result) for section in sections)
        + "\n</body></html>\n"
    )


def _overview(result: Result) -> str:
    config, score = result.config, silhouette(result.sample_rows, result.sample_labels)
    figures = {
        "clusters": f"{len(result.sizes):,}",
        "rows": f"{result.rows:,}",
        "columns": f"{len(result.schema.positions):,}",
        "noise": f"{result.noise / result.rows:.1%}",
        **({"rows skipped": f"{result.skipped:,}"} if result.skipped else {}),
        **({} if score is None else {"silhouette, sampled": f"{score:.2f}"}),
    }
    if result.stability is not None:
        figures["stability"] = f"{overall_stability(result.stability, result.sizes):.2f}"
    settings = ("preset", "scale", "metric", "missing", "seed", "islands", "scheme", "layout")
    run = ", ".join(f"{name} {getattr(config, name)}" for name in settings)
    return (
        f"<h1>Clusters in {escape(result.source)}</h1><dl>"
        + "".join(f"<div><dt>{name}</dt><dd>{text}</dd></div>" for name, text in figures.items())
        + f"</dl><p>With {run}, ranks {len(result.devices)} ({escape(result.devices[0])}).</p>"
    )


def _picture(result: Result) -> str:
    projection = project(result)
    return (
        f"<figure>{charts.scatter(projection)}<figcaption>"
        f"{len(projection.rows):,} of the rows, {projection.method}. "
        "Noise is grey, and rings are prototypes.</figcaption></figure>"
    )


def _clusters(result: Result) -> str:
    sample = result.preparation.restore(result.sample_rows.astype(float))
    mean, deviation = sample.mean(axis=0), sample.std(axis=0)
    apart = (result.centers - mean) / np.where(deviation > 0, deviation, np.inf)
    names, stability = result.schema.titles, result.stability

    def telling(cluster: int, column: int) -> str:
        far = apart[cluster, column]
        return (
            f"<b>{'▲' if far > 0 else '▼'}&nbsp;{escape(names[column])}</b><br>"
            f"{_number(result.centers[cluster, column], deviation[column])} "
            f"<small>against {_number(mean[column], deviation[column])}, {far:+.1f} sd</small>"
        )

    rows = (
        [
            f"{charts.swatch(cluster)}{cluster}",
            f"{size:,}",
            f"{size / result.rows:.1%}",
            *([] if stability is None else [f"{stability[cluster]:.2f}"]),
            *(telling(cluster, i) for i in np.argsort(-np.abs(apart[cluster]))[:TELLING_COLUMNS]),
        ]
        for cluster, size in enumerate(result.sizes)
    )
    more = f" The table scrolls through all {len(result.sizes):,}." * (len(result.sizes) > 12)
    heads = ["Cluster", "Rows", "Share", *([] if stability is None else ["Stability"])]
    heads += ["What sets it apart", "", ""][: len(names)]
    return (
        "<h2>Clusters</h2><p>For each, the columns in which its centre lies farthest from the mean "
        f"of all rows, in standard deviations (sd).{more}</p>{_table(heads, rows)}"
    )


def _number(value: float, deviation: float) -> str:
    """With enough digits to show a hundredth of `deviation`."""
    places = 2 - int(np.floor(np.log10(deviation))) if deviation else 2
    return f"{value:,.{max(places, 0)}f}" if -9 < places < 9 else f"{value:.6g}"


def _front(result: Result) -> str:
    if not (front := result.front):
        return ""
    rows = (
        [f"{count:,}", f"{misfit:.3g}", _sizes(result.at_level(count).sizes)]
        for count, misfit in zip(
            front.clusters[front.distinct], front.misfit[front.distinct], strict=True
        )
    )
    return (
        f"<h2>From coarse to fine</h2><p>Levels: {front.outline()}. The misfit is the spread "
        "left within the clusters, as a share of that in one. Label at any level with "
        "<code>predict --clusters K</code>.</p>"
        + charts.front(front.clusters, front.misfit, front.distinct)
        + _table(["Distinct level", "Misfit", "Rows in its clusters"], rows)
    )


def _sizes(sizes: np.ndarray) -> str:
    shown = [f"{size:,.0f}" for size in sizes[:MOST_SIZES]]
    return " · ".join(shown + ["…"] * (len(sizes) > MOST_SIZES))


def _islands(result: Result) -> str:
    history, count = result.history, len(result.history["rates"])
    fitness = np.stack([history["best_fitness"], history["mean_fitness"]], axis=1)
    fitness = fitness / (fitness.max() or 1)
    generations = np.arange(fitness.shape[2])
    panels = (
        f"<figure><figcaption>Island {island}</figcaption>"
        + charts.lines("Fitness", generations, fitness[island], (0, 1), 0)
        + charts.lines("Operator rates", generations, history["rates"][island].T, (0, 1), 2)
        + "</figure>"
        for island in range(min(count, MOST_ISLANDS))
    )
    more = f" These are the first {MOST_ISLANDS} of {count:,}." * (count > MOST_ISLANDS)
    return (
        f"<h2>Islands</h2><p>Fitness as a share of the run's best, and under it each operator's "
        f"rate, by generation.{more}</p>"
        + charts.legend(enumerate(["best fitness", "mean fitness", *result.operators]))
        + f'<div class="panels">{"".join(panels)}</div>'
    )


def _migration(result: Result) -> str:
    log = result.migrations
    if not len(log["sent"]):
        return "<h2>Migration</h2><p>None: it takes two islands or more, and time to travel.</p>"
    counts = log["sent"], log["accepted"]
    generations, when = np.unique(log["generation"], return_inverse=True)
    totals = np.array([np.bincount(when, count) for count in counts])
    pairs = np.column_stack([log["source"], log["target"]])
    routes, which = np.unique(pairs, axis=0, return_inverse=True)
    sent, accepted = (np.bincount(which.ravel(), count) for count in counts)
    rows = (
        [f"{source} → {target}", f"{sent[i]:,.0f}", f"{accepted[i]:,.0f}"]
        for i, (source, target) in enumerate(routes[:MOST_ROUTES])
    )
    shown = f"By route: {min(len(routes), MOST_ROUTES)} of {len(routes):,}"
    return (
        f"<h2>Migration</h2><p>The islands sent {sent.sum():,.0f} prototypes, and accepted "
        f"{accepted.sum():,.0f}.</p>{charts.legend(enumerate(['sent', 'accepted']))}"
        '<div class="panels"><figure><figcaption>By the generation of landing</figcaption>'
        f"{charts.lines('Migrants', generations, totals, (0, totals.max()), 0)}</figure>"
        f"<details{' open' * (len(routes) <= 8)}><summary>{shown}</summary>"
        f"{_table(['Islands', 'Sent', 'Accepted'], rows)}</details></div>"
    )


def _timings(result: Result) -> str:
    spent = {stage: seconds[0] for stage, seconds in result.timings.items()}
    longest = max(seconds.sum() for seconds in spent.values())
    rows = (
        [escape(stage), f"{seconds.sum():.2f}", charts.bar(seconds / longest)]
        for stage, seconds in spent.items()
    )
    return (
        "<h2>Time on rank 0</h2>"
        + charts.legend(enumerate(["compute", "communication", "waiting"]))
        + _table(["Stage", "Seconds", ""], rows)
    )


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are HTML already."""
    top = "".join(f"<th>{head}</th>" for head in heads)
    body = "\n".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<div class="table"><table><tr>{top}</tr>{body}</table></div>'
