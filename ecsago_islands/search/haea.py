"""One generation of HAEA, the hybrid adaptive evolutionary algorithm, with deterministic crowding.

Each individual has its own rate for each operator, and learns them from its children's success.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from .generators import Generators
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
    parents: Population, operators: Sequence[Operator], score: Score, rngs: Generators
) -> Population:
    """Every individual breeds one child, which replaces it only if fitter."""
    centers, chosen = breed(parents, rngs.everyone, operators, rngs)
    return crowd(parents, score(centers, parents), rngs.everyone, chosen, rngs)


def breed(
    parents: Population, members: ndarray, operators: Sequence[Operator], rngs: Generators
) -> tuple[ndarray, ndarray]:
    """The centre of each member's child, and the operator that made it."""
    chosen = choose_operators(parents.rates[members], rngs.uniform(members))
    centers = np.empty((len(members), parents.centers.shape[1]), np.float32)
    for index, operator in enumerate(operators):
        centers[chosen == index] = operator(parents, members[chosen == index], rngs)
    return centers, chosen


def crowd(
    parents: Population, children: Population, members: ndarray, chosen: ndarray, rngs: Generators
) -> Population:
    """Each member gives way to its child if that is fitter, and its rates learn from it."""
    fitter, rates = children.fitness[members] > parents.fitness[members], parents.rates.copy()
    rates[members] = adapt_rates(rates[members], chosen, fitter, rngs.uniform(members))
    return replace(parents.replaced(members[fitter], children[members[fitter]]), rates=rates)
