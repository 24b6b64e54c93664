"""The batched steps of the front's search. They see parts and objectives, and never rows.

`cpu/fronts.py` and `cuda/fronts.py` are twins: the same input gives the same bits on both.
"""

from typing import Any, Protocol

from numpy import ndarray

Array = Any  # C-ordered, on the device that the steps run on

MOST_PARTS = 256


class FrontSteps(Protocol):
    def put(self, values: ndarray) -> Array:
        """A copy on the device, of the same type."""

    def get(self, values: Array) -> ndarray:
        """The values on the host."""

    def join(self, first: Array, second: Array) -> Array:
        """Of two arrays of shape (runs, individuals, width), each run's individuals together."""

    def take(self, values: Array, members: Array) -> Array:
        """The chosen individuals' values, which lie along the last axis.

        `members` is int64 of any shape, and numbers the individuals on through all runs.
        """

    def sort_fronts(self, objectives: Array) -> tuple[Array, Array]:
        """Each individual's front, from 0, and its crowding distance within that front.

        `objectives` is float64 of shape (runs, individuals, 2), and less is better. Of two equal
        individuals the later counts as dominated, so that copies cannot fill a front.
        """

    def best_first(self, front: Array, crowding: Array, count: int) -> Array:
        """Each run's `count` best, for `take`: by front, and in a front the least crowded first."""

    def score_groupings(self, groupings: Array, edges: Array, volume: Array) -> Array:
        """Each grouping's cut, the weight between its groups, and its concentration, the sum of
        their squared volumes.

        `edges` is symmetric and sums to 1, and `volume` holds its rows' sums. `groupings` has an
        int16 name from 0 to `len(volume)` for each part. Each group is renamed, in place, after
        its first part.
        """
