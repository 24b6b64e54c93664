"""The sections on how the search went."""

import numpy as np

from ..io.result import Result
from . import charts
from .markup import table, text

MOST_ISLANDS = 64
MOST_ROUTES = 64


def islands(result: Result) -> str:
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


def migration(result: Result) -> str:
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
        f"{table(['Islands', 'Sent', 'Accepted'], rows)}</details></div>"
    )


def timings(result: Result) -> str:
    spent = {stage: seconds[0] for stage, seconds in result.timings.items()}
    longest = max(seconds.sum() for seconds in spent.values())
    rows = (
        [text(stage), f"{seconds.sum():.2f}", charts.bar(seconds / longest)]
        for stage, seconds in spent.items()
    )
    return (
        "<h2>Time on rank 0</h2>"
        + charts.legend(enumerate(["compute", "communication", "waiting"]))
        + table(["Stage", "Seconds", ""], rows)
    )
