"""When a checkpoint is written, and whether a run may go on from one."""

import logging
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...config import LOCAL_SETTINGS, Config
from ...parallel.communicator import Communicator
from ...parallel.hosts import Hosts
from ...parallel.job import Job
from ...parallel.plan import Plan
from ...preprocess.blocks import digest
from ...readers.table.record import Table
from ...search.state import SearchState, joined
from ...utils.errors import InputError, SharedWriteError, Stopped, WriteError
from ..storage.atomic import Draft
from .checkpoint_file import Checkpoint, Origin, read_checkpoint, write_checkpoint
from .stages import Stages, code_digest, recorded, replayed

log = logging.getLogger(__name__)

T = TypeVar("T")

AFTER_SEARCH = ("front", "clusters", "resolution")  # settings that only the stage `tree` reads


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

    def stage(self, name: str, work: Callable[[], T]) -> T:
        """The result of a later stage, which `work` gives all ranks unless the resumed run had it.
        Then write a checkpoint if one is due, and stop if asked.
        """
        return work()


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
        self.code = comm.on_root(code_digest)
        self.stages: Stages = {}
        self.state: SearchState | None = None  # the latest of the whole search, on rank 0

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
        self.resumed = self.state = self.saved.state
        self.stages = self._usable_stages(self.saved, config)

    def save_if_due(self, state: SearchState, hosts: Hosts) -> bool:
        first = self.origin.config.migration_interval
        stop, late = self._due(hosts)
        if stop or late or state.generation in (first, state.end):
            if any(hosts.allgather(self.input.changed() is not None)):
                return True  # the state may come from other rows, so the last checkpoint stays
            if parts := hosts.gather(state):
                self.state = joined(parts)
                self._write(stopping=stop)
            self.written = time.monotonic()
        return stop

    def stop_if_asked(self) -> None:
        with self.comm.collective_errors():
            self.input.check()
        signals, problems = zip(*self.comm.allgather([self.signalled(), self.problem]), strict=True)
        if any(signals) and problems[0]:
            raise SharedWriteError(f"stopped by a signal, but {problems[0]}")
        if any(signals):
            raise Stopped(f"stopped at checkpoint {self.path}; go on with --resume")

    def stage(self, name: str, work: Callable[[], T]) -> T:
        if name in self.stages:
            return replayed(self.stages[name], warn=self.comm.rank == 0)
        result, self.stages[name] = recorded(work)
        stop, late = self._due(self.comm)
        if stop or late:
            with self.comm.collective_errors():
                self.input.check()
            if self.comm.rank == 0:
                self._write(stopping=stop)
            self.written = time.monotonic()
        if stop:
            self.stop_if_asked()
        return result

    def _due(self, ranks: Hosts | Communicator) -> tuple[bool, bool]:
        """Whether any of them has had a signal, and whether the interval is over on any."""
        late = time.monotonic() - self.written >= self.interval
        stop, late = np.any(ranks.allgather([self.signalled(), late]), axis=0).tolist()
        return stop, late

    def _usable_stages(self, saved: Checkpoint, config: Config) -> Stages:
        stages, earlier = dict(saved.stages), saved.origin.config
        if stages and saved.code != self.code:
            log.info("another release wrote it, so the stages after the search are run again")
            return {}
        if any(getattr(earlier, name) != getattr(config, name) for name in AFTER_SEARCH):
            stages.pop("tree", None)
        if stages:
            log.info("it holds the stages %s", ", ".join(stages))
        return stages

    def _write(self, stopping: bool) -> None:
        assert self.state
        draft = Draft(self.path, lambda: self.ours)
        try:
            write_checkpoint(Checkpoint(self.origin, self.state, self.stages, self.code), draft)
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
