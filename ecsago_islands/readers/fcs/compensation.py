"""Takes each dye's spillover out of the other detectors, by the matrix in the file."""

import logging

import numpy as np
from numpy import ndarray

from ...utils.errors import InputError
from ..table.columns import listing
from .channels import Channel
from .events import Events
from .keywords import Keywords

log = logging.getLogger(__name__)

WORST_CONDITION = 1e10  # of a spillover matrix
_KEYWORDS = "spillover", "spill", "comp"


def compensated(events: Events, keywords: Keywords, channels: list[Channel]) -> Events:
    places, spillover = _spillover(keywords, channels)
    inverse = np.linalg.inv(spillover)

    def read(start: int, stop: int) -> ndarray:
        block = events(start, stop)
        # Term by term, since BLAS would round an event by its place in the block.
        terms = zip(inverse, places, strict=True)
        with np.errstate(all="ignore"):
            block[places] = sum(np.outer(shares, block[place]) for shares, place in terms)
        return block

    return read


def _spillover(keywords: Keywords, channels: list[Channel]) -> tuple[list[int], ndarray]:
    """The matrix's channels, and the share of each row's dye that each column's detector sees."""
    path = keywords.path
    if not (key := next((key for key in _KEYWORDS if keywords.get(key, "0") != "0"), "")):
        raise InputError(f"--compensate needs a spillover matrix, and {path} has none")
    first, *cells = (cell.strip() for cell in keywords[key].split(","))
    try:
        count = int(first)
        named = 0 if key == "comp" and len(cells) == count**2 else count
        matrix = np.array(cells[named:], float).reshape(count, count)
    except ValueError:
        raise InputError(f"the spillover matrix of {path} is cut short or damaged") from None
    places = {str(i + 1): i for i in range(len(channels))}  # some writers give numbers
    places |= {channel.name: i for i, channel in enumerate(channels)}
    if unknown := [name for name in cells[:named] if name not in places]:
        raise InputError(f"{path} lacks channel {listing(unknown)} of its spillover matrix")
    found = [places[name] for name in cells[:named]] or _unnamed(count, channels, keywords)
    if key == "comp" and not matrix.diagonal().all():
        raise InputError(
            f"$COMP in {path} has zeros on its diagonal, so it records what the instrument has "
            "subtracted already; leave out --compensate"
        )
    sound = len(set(found)) == count and np.isfinite(matrix).all()
    if not sound or not np.linalg.cond(matrix) < WORST_CONDITION:
        raise InputError(f"the spillover matrix of {path} has no inverse")
    if key == "comp":
        matrix = _as_spillover(matrix, keywords)
    if np.array_equal(matrix, np.eye(count)):
        log.warning("the spillover matrix of %s is the identity, so it changes nothing", path)
    return found, matrix


def _unnamed(count: int, channels: list[Channel], keywords: Keywords) -> list[int]:
    """$COMP need not name its channels. It then covers all of them, or all the markers."""
    markers = [i for i, channel in enumerate(channels) if not channel.role]
    if count not in (len(channels), len(markers)):
        raise InputError(
            f"$COMP in {keywords.path} does not say which {count} of the {len(channels)} channels "
            "it is for; export the file with $SPILLOVER, or compensated"
        )
    return markers if count == len(markers) else list(range(count))


def _as_spillover(matrix: ndarray, keywords: Keywords) -> ndarray:
    """Writers of $COMP give shares or percentages, and the spillover or its inverse."""
    matrix = matrix / 100 if (matrix.diagonal() == 100).all() else matrix
    if matrix.sum() >= matrix.trace():
        return matrix
    log.warning(
        "$COMP in %s subtracts, so it is taken as the inverse of the spillover", keywords.path
    )
    return np.linalg.inv(matrix)
