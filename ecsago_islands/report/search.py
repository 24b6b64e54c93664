"""The sections on how the search went."""

import numpy as np

from ..results.record import Result
from . import charts
from .markup import table, text

MOST_ISLANDS = 64
MOST_ROUTES = 64


def islands(result: Result) -> str:
    history, count = result.history, len(result.history["rates"])
    generations, best = np.arange(history["rates"].shape[1]), history["best_fitness"].max() or 1
    fitness = [
        charts.lines(name, i, generations, history[f"{name}_fitness"][:MOST_ISLANDS] / best)
        for i, name in enumerate(("best", "mean"))
    ]
    rates = [
        charts.lines(text(name), 2 + i, generations, history["rates"][:MOST_ISLANDS, :, i])
        for i, name in enumerate(result.operators)
    ]
    more = f" These are the first {MOST_ISLANDS} of {count:,}." * (count > MOST_ISLANDS)
    return (
        f'<h2>Islands</h2><p>A line for each island.{more}</p><div class="panels">'
        + charts.figure(fitness, "generation", "fitness, as a share of the run's best")
        + charts.figure(rates, "generation", "rate of each operator")
        + "</div>"
    )


def migration(result: Result) -> str:
    log = result.migrations
    if not len(log["sent"]):
        return "<h2>Migration</h2><p>None: it takes two islands or more, and time to travel.</p>"
    generations, when = np.unique(log["generation"], return_inverse=True)
    totals = [
        charts.lines(name, i, generations, np.bincount(when, log[name])[None])
        for i, name in enumerate(("sent", "accepted"))
    ]
    pairs = np.column_stack([log["source"], log["target"]])
    routes, which = np.unique(pairs, axis=0, return_inverse=True)
    sent, accepted = (np.bincount(which.ravel(), log[name]) for name in ("sent", "accepted"))
    rows = (
        [f"{source} → {target}", f"{sent[i]:,.0f}", f"{accepted[i]:,.0f}"]
        for i, (source, target) in enumerate(routes[:MOST_ROUTES])
    )
    shown = f"By route: {min(len(routes), MOST_ROUTES)} of {len(routes):,}"
    return (
        f"<h2>Migration</h2><p>The islands sent {sent.sum():,.0f} prototypes, and accepted "
        f'{accepted.sum():,.0f}.</p><div class="panels">'
        + charts.figure(totals, "generation of landing", "prototypes")
        + f"<details{' open' * (len(routes) <= 8)}><summary>{shown}</summary>"
        f"{table(['Islands', 'Sent', 'Accepted'], rows)}</details></div>"
    )


def timings(result: Result) -> str:
    rows = (
        [text(stage), *(f"{part:.2f}" for part in (seconds[0].sum(), *seconds[0]))]
        for stage, seconds in result.timings.items()
    )
    heads = "Stage", "Seconds", "Compute", "Communication", "Waiting"
    return "<h2>Time on rank 0</h2>" + table(heads, rows)
