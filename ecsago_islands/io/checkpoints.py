"""When a checkpoint is written, and whether a run may go on from one."""

import logging
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ..config import LOCAL_SETTINGS, Config
from ..parallel.communicator import Communicator
from ..parallel.hosts import Hosts
from ..parallel.job import Job
from ..parallel.plan import Plan
from ..preprocess.blocks import digest
from ..preprocess.table import Table
from ..search.state import SearchState, joined
from ..utils.errors import InputError, SharedWriteError, Stopped, WriteError
from .atomic import Draft
from .checkpoint_file import Checkpoint, Origin, read_checkpoint, write_checkpoint

log = logging.getLogger(__name__)

AFTER_SEARCH = ("front", "clusters", "resolution")  # settings that leave the search as it is


class NoCheckpoints:
    """What the pipeline calls on every rank, in this order, for a run that keeps none."""

    resumed: SearchState | None = None  # the state to go on from

    def inherit(self, config: Config) -> Config:
        """Take the choices that `config` leaves open from the run to be resumed."""
        return config

    def keep_blocks(self, plan: Plan) -> Plan:
        """Stream as the resumed run did, if its search adds inexact sums over all rows."""
        return plan

    def start(self, table: Table, job: Job) -> None:
        """Note which run the checkpoints belong to, and refuse to resume another run's."""

    def save_if_due(self, state: SearchState, hosts: Hosts) -> bool:
        """Write a checkpoint if one is due, and say whether to stop."""
        return False

    def stop_if_asked(self) -> None:
        """Once the search has ended or stopped, raise Stopped if any rank has had a signal."""


class Checkpoints(NoCheckpoints):
    def __init__(
        self,
        path: Path,
        resume: bool,
        overwrite: bool,
        interval: float,
        signalled: Callable[[], bool],
        comm: Communicator,
    ) -> None:
        self.path, self.interval, self.signalled, self.comm = path, interval, signalled, comm
        self.saved = self._load() if resume else None
        self.ours = overwrite or self.saved is not None  # whether a file at `path` may be replaced
        self.written = time.monotonic()
        self.problem = ""  # with the latest write, on rank 0

    def inherit(self, config: Config) -> Config:
        if not self.saved:
            return config
        earlier = self.saved.origin.config
        names = [n for n in ("seed", "islands", "layout") if getattr(config, n) in (None, "auto")]
        # A GPU may be gone, so `start` compares the backend once the run has chosen it.
        backend = "cpu" if (config.backend, earlier.backend) == ("auto", "cpu") else config.backend
        config = replace(config, backend=backend, **{n: getattr(earlier, n) for n in names})
        differences = _differences(earlier, config, ignored=("backend",))
        shares = len(self.saved.origin.digests)
        if earlier.layout == config.layout == "sharded" and shares != self.comm.size:
            differences.append(f"ranks ({shares} then, {self.comm.size} now; it is sharded)")
        self._refuse(differences)
        return config

    def keep_blocks(self, plan: Plan) -> Plan:
        if not self.saved or self.saved.origin.config.preset != "thesis":
            return plan
        earlier = self.saved.origin.block_rows
        if plan.block_rows and not 0 < earlier <= plan.block_rows:
            log.warning("there is less memory than before, so rounding may change a few labels")
            return plan
        return replace(plan, block_rows=earlier)

    def start(self, table: Table, job: Job) -> None:
        config, partition = job.config, job.partition
        shard = table.share(partition.index, partition.count)[1]
        digests = tuple(partition.allgather(digest(shard, partition)))
        self.origin = Origin(config, table.shape, digests, job.plan.block_rows)
        self.input = table.files
        with self.comm.collective_errors():
            self.input.check()
        if not self.saved:
            return
        earlier = self.saved.origin
        differences = _differences(earlier.config, config)
        if tuple(earlier.shape) != table.shape:
            differences.append(f"the data's shape ({earlier.shape} then, {table.shape} now)")
        elif tuple(earlier.digests) != digests:
            differences.append(f"the data's values (in {table.source})")
        self._refuse(differences)
        log.info("resuming from %s at generation %d", self.path, self.saved.state.generation)
        self.resumed = self.saved.state

    def save_if_due(self, state: SearchState, hosts: Hosts) -> bool:
        first = self.origin.config.migration_interval
        late = time.monotonic() - self.written >= self.interval
        stop, late = np.any(hosts.allgather([self.signalled(), late]), axis=0)
        if stop or late or state.generation in (first, state.end):
            if any(hosts.allgather(self.input.changed() is not None)):
                return True  # the state may come from other rows, so the last checkpoint stays
            if parts := hosts.gather(state):
                self._write(joined(parts), stopping=bool(stop))
            self.written = time.monotonic()
        return bool(stop)

    def stop_if_asked(self) -> None:
        with self.comm.collective_errors():
            self.input.check()
        signals, problems = zip(*self.comm.allgather([self.signalled(), self.problem]), strict=True)
        if any(signals) and problems[0]:
            raise SharedWriteError(f"stopped by a signal, but {problems[0]}")
        if any(signals):
            raise Stopped(f"stopped at checkpoint {self.path}; go on with --resume")

    def _write(self, state: SearchState, stopping: bool) -> None:
        draft = Draft(self.path, lambda: self.ours)
        try:
            write_checkpoint(Checkpoint(self.origin, state), draft)
            self.path, self.ours, self.problem = draft.path, True, ""
        except WriteError as error:
            if not stopping and str(error) != self.problem:  # a stop makes it an error instead
                log.warning("%s; any earlier checkpoint is kept", error)
            self.problem = str(error)

    def _load(self) -> Checkpoint | None:
        """Rank 0 reads it, so that the others need not see its file system."""
        with self.comm.collective_errors():
            found = self.comm.rank == 0 and self.path.exists()
            saved = read_checkpoint(self.path) if found else None
        if not (saved := self.comm.broadcast_value(saved)):
            log.info("there is no checkpoint %s yet, so starting afresh", self.path)
        return saved

    def _refuse(self, differences: list[str]) -> None:
        with self.comm.collective_errors():
            if differences:
                raise InputError(
                    f"cannot resume from {self.path}, as this run differs in "
                    f"{', '.join(differences)}. To start afresh, name another checkpoint"
                )


def _differences(then: Config, now: Config, ignored: tuple[str, ...] = ()) -> list[str]:
    return [
        f"{name} ({value} then, {getattr(now, name)} now)"
        for name, value in asdict(then).items()
        if value != getattr(now, name) and name not in (*LOCAL_SETTINGS, *AFTER_SEARCH, *ignored)
    ]
