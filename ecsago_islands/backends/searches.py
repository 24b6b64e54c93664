"""Searches for a near row within small groups of rows, on which `duplicates` rests."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy import ndarray


@dataclass(frozen=True)
class Searches:
    """Each query looks among the first members of its group. Both are row numbers, group after
    group, and every group has some of both.
    """

    members: ndarray  # int64
    member_starts: ndarray  # (groups + 1,) int64
    queries: ndarray  # int64
    query_starts: ndarray
    limits: ndarray  # int32: how many members each query looks at. They rise within a group

    def batches(self, entries: int) -> Iterator["Searches"]:
        """The queries in order, with about so many queries and members at a time. A group's
        members stay together, however many they are.
        """
        done, ends = 0, self.member_starts + self.query_starts
        while done < len(self.queries):
            first = np.searchsorted(self.query_starts, done, "right") - 1
            room = self.member_starts[first] + done + entries
            last = max(first + 1, np.searchsorted(ends, room, "right") - 1)
            stop = min(self.query_starts[last], done + entries)
            members = self.member_starts[first : last + 1]
            yield Searches(
                self.members[members[0] : members[-1]],
                members - members[0],
                self.queries[done:stop],
                self.query_starts[first : last + 1].clip(done, stop) - done,
                self.limits[done:stop],
            )
            done = stop
