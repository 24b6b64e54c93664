"""One generation of HAEA with deterministic crowding."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from .generators import Streams
from .operators import Operator
from .population import Population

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
    centers, chosen = breed(parents, streams.everyone, operators, streams)
    return crowd(parents, score(centers, parents), streams.everyone, chosen, streams)


def breed(
    parents: Population, members: ndarray, operators: Sequence[Operator], streams: Streams
) -> tuple[ndarray, ndarray]:
    """The centre of each member's child, and the operator that made it."""
    chosen = choose_operators(parents.rates[members], streams.uniform(members))
    centers = np.empty((len(members), parents.centers.shape[1]), np.float32)
    for index, operator in enumerate(operators):
        centers[chosen == index] = operator(parents, members[chosen == index], streams)
    return centers, chosen


def crowd(
    parents: Population, children: Population, members: ndarray, chosen: ndarray, streams: Streams
) -> Population:
    """Each member gives way to its child if that is fitter, and its rates learn from it."""
    fitter, rates = children.fitness[members] > parents.fitness[members], parents.rates.copy()
    rates[members] = adapt_rates(rates[members], chosen, fitter, streams.uniform(members))
    return replace(parents.replaced(members[fitter], children[members[fitter]]), rates=rates)
