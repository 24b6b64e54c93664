"""Migrants as messages, and who makes room for them on arrival."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from .niching import find_niches, same_niche
from .population import Population, join, unpack


def pack_migrants(groups: Sequence[Population], most: int) -> ndarray:
    """One message for each group. NaN pads it to `most` rows, so that receivers know its size."""
    packs = [group.pack() for group in groups]
    messages = np.full((len(packs), most, packs[0].shape[1]), np.nan)
    for message, packed in zip(messages, packs, strict=True):
        message[: len(packed)] = packed
    return messages


def unpack_migrants(message: ndarray, columns: int) -> Population:
    return unpack(message[~np.isnan(message[:, 0])], columns)


def admit(
    island: Population, immigrants: Population, niche_factor: float
) -> tuple[Population, ndarray]:
    """Settle immigrants, fittest first. Returns the new island and which were accepted.

    An immigrant of a known niche must beat that niche's weakest member, and takes its place. One
    of a new niche replaces the weakest member of the most crowded niche. So does one that beats
    a niche's only member, because an only member is never replaced.
    """
    leaders, niche = find_niches(island, niche_factor)
    # Leaders to compare with: the island's own, then each immigrant once it has founded a niche.
    near = same_niche(immigrants, join([island[leaders], immigrants]), niche_factor)
    members = np.bincount(niche, minlength=near.shape[1])
    fitness = island.fitness.copy()
    newcomer = np.full(len(island), -1)
    accepted = np.zeros(len(immigrants), bool)

    def weakest(of: int) -> int:
        return int(np.where(niche == of, fitness, np.inf).argmin())

    for index in np.argsort(-immigrants.fitness, kind="stable").tolist():
        known = np.flatnonzero(near[index] & (members > 0))
        home = int(known[0]) if len(known) else len(leaders) + index
        if len(known) and immigrants.fitness[index] <= fitness[weakest(home)]:
            continue
        donor = home if members[home] > 1 else int(members.argmax())
        if members[donor] < 2:
            continue
        place = weakest(donor)
        members[donor] -= 1
        members[home] += 1
        niche[place], fitness[place], newcomer[place] = home, immigrants.fitness[index], index

    places = np.flatnonzero(newcomer >= 0)
    accepted[newcomer[places]] = True
    return island.replaced(places, immigrants[newcomer[places]]), accepted
