"""One generation of HAEA with deterministic crowding."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from .operators import Operator
from .population import Population
from .streams import Streams

# Scores children, given their centres and their parents.
Score = Callable[[ndarray, Population], Population]

LEAST_RATE = 1e-12  # a rate that underflowed to zero could never recover


def choose_operators(rates: ndarray, draws: ndarray) -> ndarray:
    """Roulette: the operator in whose share of [0, 1) each draw falls."""
    return (draws[:, None] >= rates.cumsum(axis=1)[:, :-1]).sum(axis=1)


def adapt_rates(rates: ndarray, chosen: ndarray, success: ndarray, learning: ndarray) -> ndarray:
    """Reward or punish each individual's chosen operator, then renormalise."""
    rates = rates.copy()
    rates[np.arange(len(rates)), chosen] *= 1 + np.where(success, learning, -learning)
    np.maximum(rates, LEAST_RATE, out=rates)
    return rates / rates.sum(axis=1, keepdims=True)


def next_generation(
    parents: Population, operators: Sequence[Operator], score: Score, streams: Streams
) -> Population:
    """Every individual breeds one child, which replaces it only if fitter."""
    chosen = choose_operators(parents.rates, streams.uniform(streams.everyone))
    centers = np.empty_like(parents.centers)
    for index, operator in enumerate(operators):
        members = np.flatnonzero(chosen == index)
        centers[members] = operator(parents, members, streams)

    children = score(centers, parents)
    fitter = children.fitness > parents.fitness
    rates = adapt_rates(parents.rates, chosen, fitter, streams.uniform(streams.everyone))
    return replace(parents.replaced(fitter, children[fitter]), rates=rates)
