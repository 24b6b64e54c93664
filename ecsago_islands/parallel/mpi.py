"""The communicator for several ranks. No other module imports mpi4py."""

import copy
import ctypes
import json
import os
import socket
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import mpi4py
import numpy as np
from numpy import ndarray

from ..utils.errors import InputError, WriteError
from .communicator import Communicator, PendingExchange, SharedInputError
from .launcher import Launcher, check_library, check_world

MOST_BYTES = 1 << 30  # per message: Open MPI refuses 2^31 elements
HEADER_BYTES = 128
SMALL_BYTES = 1 << 15  # a larger message may move only while both sides poll
SPIN_SECONDS = 2e-4
MAX_SLEEP, MAX_MIGRATION_SLEEP = 1e-3, 1e-4
SLEEP_SHARE = 0.02  # of the time waited so far, which bounds what oversleeping adds to it
ABORT_SECONDS = 1  # for the launcher to end the job with the status that it was given
FORWARD_SECONDS = 0.2  # for it to pass a message on before that
ALARM_SECONDS, ALARM_BYTES = 20, 2048  # a rank hears an alarm only once it waits
MIGRATION_TAG, DIRECT_TAG, TURN_TAG = 1, 2, 3


def load_library() -> str:
    """Load MPI without starting it, and return its name."""
    if "mpi4py.MPI" not in sys.modules:
        mpi4py.rc(initialize=False, finalize=True)
    from mpi4py import MPI

    return " ".join(MPI.Get_library_version().splitlines()[0].split(",")[0].split()).strip("\0")


def join_world(launcher: Launcher, explain: bool = True) -> "MpiCommunicator":
    """Start MPI, and make sure that it sees all the ranks that the launcher started."""
    try:
        library = load_library()
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"{launcher.name} started this process, but no MPI library could be loaded "
            f"({str(error).splitlines()[0]}). Load your site's MPI, set MPI4PY_LIBMPI to its "
            "libmpi, or install the mpich extra."
        ) from None
    from mpi4py import MPI

    check_library(launcher, library)
    if not MPI.Is_initialized():
        with warnings.catch_warnings():  # every rank would hint at what check_world explains
            warnings.filterwarnings("ignore", "suspicious MPI execution environment")
            MPI.Init_thread(MPI.THREAD_SERIALIZED)
    try:
        check_world(launcher, library, MPI.COMM_WORLD.size)
    except InputError as error:
        if explain and launcher.explains_mismatch:
            _say(str(error))
        raise
    return MpiCommunicator(MPI.COMM_WORLD)


class _Alarm(BaseException):
    """Another rank has met bad input, and will not answer."""


def _say(error: str) -> None:
    print(f"ecsago-islands: error: {error}", file=sys.stderr, flush=True)


def _pieces(array: ndarray) -> list[ndarray]:
    data = array.reshape(-1).view(np.uint8)
    return [data[start : start + MOST_BYTES] for start in range(0, len(data), MOST_BYTES)]


def _header(array: ndarray | None) -> ndarray:
    text = "" if array is None else json.dumps([array.dtype.str, array.shape])
    return np.frombuffer(text.ljust(HEADER_BYTES).encode(), np.uint8).copy()


def _empty_as(header: ndarray) -> ndarray:
    dtype, shape = json.loads(header.tobytes())
    return np.empty(shape, dtype)


class MpiExchange(PendingExchange):
    def __init__(
        self, inbox: dict[int, ndarray], requests: list[Any], comm: "MpiCommunicator"
    ) -> None:
        super().__init__(inbox)
        self.requests, self.traffic, self._wait = requests, comm.traffic, comm.wait_for

    def poll(self) -> None:
        with self.traffic.counted("communication"):
            self.requests = [request for request in self.requests if not request.Test()]

    def wait(self) -> dict[int, ndarray]:
        self.poll()
        with self.traffic.counted("waiting"):
            self._wait(self.requests, MAX_MIGRATION_SLEEP)
        return self.inbox


class MpiCommunicator(Communicator):
    """Works on a duplicate of `comm`, so that its messages never meet the caller's."""

    def __init__(self, comm: Any) -> None:
        from mpi4py import MPI

        if not isinstance(comm, MPI.Intracomm):
            raise InputError(f"comm must be an mpi4py communicator, not {comm!r}")
        super().__init__()
        self._comm: Any = comm.Dup()
        self._world, self._alarms = MPI.COMM_WORLD, comm.Dup()
        self.rank, self.size = comm.rank, comm.size
        node = comm.Split_type(MPI.COMM_TYPE_SHARED, key=self.rank)
        ranks = np.empty(node.size, np.int64)
        node.Allgather(np.array([self.rank], np.int64), ranks)
        node.Free()
        self.node_ranks = ranks.tolist()

    def send(self, array: ndarray, rank: int) -> None:
        array = np.asarray(array, order="C")
        requests = self._send(_header(array), rank, DIRECT_TAG)
        if array.nbytes > SMALL_BYTES:  # sleep until the receiver is ready, and only then poll
            self._await([*requests, self._comm.Irecv(bytearray(), rank, TURN_TAG)])
        self._move([*requests, *self._send(array, rank, DIRECT_TAG)], array)

    def receive(self, rank: int) -> ndarray:
        self._await(self._receive(header := _header(None), rank, DIRECT_TAG))
        array = _empty_as(header)
        turn = [self._comm.Isend(b"", rank, TURN_TAG)] if array.nbytes > SMALL_BYTES else []
        self._move([*turn, *self._receive(array, rank, DIRECT_TAG)], array)
        return array

    def concatenate(self, array: ndarray) -> ndarray:
        from mpi4py import MPI

        header, headers = _header(array), np.empty((self.size, HEADER_BYTES), np.uint8)
        self._await([self._comm.Iallgather(header, headers)])
        dtypes, shapes = zip(*(json.loads(one.tobytes()) for one in headers), strict=True)
        starts = np.cumsum([0, *(shape[0] for shape in shapes)])
        whole = np.empty((starts[-1], *array.shape[1:]), np.result_type(*set(dtypes)))
        whole[starts[self.rank] : starts[self.rank + 1]] = array
        for number, piece in enumerate(_pieces(whole)):
            ends = np.clip(starts * whole[:1].nbytes - number * MOST_BYTES, 0, len(piece))
            layout = piece, np.diff(ends).tolist(), ends[:-1].tolist(), MPI.BYTE
            self._move([self._comm.Iallgatherv(MPI.IN_PLACE, layout)], whole)
        return whole

    def broadcast(self, array: ndarray | None) -> ndarray:
        self._await([self._comm.Ibcast(header := _header(array))])
        array = _empty_as(header) if self.rank or array is None else np.asarray(array, order="C")
        self._move([self._comm.Ibcast(piece) for piece in _pieces(array)], array)
        return array

    def exchange(
        self, outbox: ndarray, targets: Sequence[int], sources: Mapping[int, tuple[int, ...]]
    ) -> PendingExchange:
        inbox = {rank: np.empty(shape) for rank, shape in sources.items()}
        requests = []
        with self.traffic.counted("communication"):
            for rank, array in inbox.items():
                requests += self._receive(array, rank, MIGRATION_TAG)
            for rank in targets:
                requests += self._send(outbox, rank, MIGRATION_TAG)
        return MpiExchange({**inbox, self.rank: outbox}, requests, self)

    @contextmanager
    def first_ranks(self, count: int) -> Iterator[Communicator | None]:
        if count >= self.size:
            yield self
            return
        part = copy.copy(self)
        part._comm, part.size = self._comm.Split(int(self.rank >= count), self.rank), count
        yield part if self.rank < count else None
        part._comm.Free()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except SharedInputError:
            self._free()
            raise
        except BaseException as error:
            if self.size == 1:
                raise
            if isinstance(error, InputError | _Alarm):
                self.give_up(str(error))
            try:
                self._explain(error)
            finally:  # a full log or a second Ctrl-C must not leave the other ranks waiting
                self._abort(1)
        else:
            self._free()

    def give_up(self, message: str) -> NoReturn:
        """The ranks that wait for this one hear of it, and all end in order with status 2. Slurm
        would report an abort as a kill.
        """
        from mpi4py import MPI

        alarms, text = (
            self._alarms,
            np.frombuffer(message.encode(errors="replace")[:ALARM_BYTES], np.uint8),
        )
        try:
            requests = [alarms.Isend(text, rank) for rank in range(alarms.size) if message]
            if alarms.rank == 0:
                alarms.Recv(heard := bytearray(ALARM_BYTES))
                _say(heard.rstrip(b"\0").decode(errors="replace"))
            requests.append(alarms.Ibarrier())
            deadline = time.monotonic() + ALARM_SECONDS
            while not (met := requests[-1].Test()) and time.monotonic() < deadline:
                time.sleep(MAX_SLEEP)
            if met and alarms.size == self._world.size:
                threading.Timer(ALARM_SECONDS, os._exit, [2]).start()
                MPI.Finalize()
                # MPICH signs off in a C exit handler. Without that, its launcher kills the others.
                ctypes.CDLL(None).exit(2)
            if message and alarms.rank and not met:
                _say(f"rank {alarms.rank}: {message}")
                time.sleep(FORWARD_SECONDS)
        finally:
            self._abort(2)

    def wait_for(self, requests: Sequence[Any], max_sleep: float = MAX_SLEEP) -> None:
        """By sleeping, or with 0 by yielding. MPI's own wait takes a core from a rank at work."""
        start = time.perf_counter()
        for request in requests:
            while not request.Test():
                waited = time.perf_counter() - start
                if waited > SPIN_SECONDS and self._alarms.Iprobe():
                    raise _Alarm
                if not max_sleep:
                    os.sched_yield()
                elif waited > SPIN_SECONDS:
                    time.sleep(min(waited * SLEEP_SHARE, max_sleep))

    def _free(self) -> None:
        self._comm.Free()
        self._alarms.Free()

    def _explain(self, error: BaseException) -> None:
        where = f"rank {self.rank} of {self.size} on {socket.gethostname()}"
        if isinstance(error, KeyboardInterrupt | WriteError):
            _say(f"{where}: {str(error) or 'interrupted'}")
        else:
            sys.stderr.write(traceback.format_exc())
            sys.stderr.write(f"ecsago-islands: {where} failed: {error!r}\n")
        sys.stderr.flush()
        time.sleep(FORWARD_SECONDS)

    def _abort(self, status: int) -> NoReturn:
        """End the job. MPICH's Abort only asks the launcher to, and may return before it has."""
        try:
            self._world.Abort(status)
            time.sleep(ABORT_SECONDS)
        finally:
            os._exit(status)  # an ordinary exit would wait for the other ranks in MPI_Finalize

    def _await(self, requests: Sequence[Any]) -> None:
        """For a header, which comes when the other side has got that far."""
        with self.traffic.counted("waiting"):
            self.wait_for(requests)

    def _move(self, requests: Sequence[Any], array: ndarray) -> None:
        with self.traffic.counted("communication"):
            self.wait_for(requests, 0 if array.nbytes > SMALL_BYTES else MAX_SLEEP)

    def _send(self, array: ndarray, rank: int, tag: int) -> list[Any]:
        return [self._comm.Isend(piece, rank, tag) for piece in _pieces(array)]

    def _receive(self, array: ndarray, rank: int, tag: int) -> list[Any]:
        return [self._comm.Irecv(piece, rank, tag) for piece in _pieces(array)]
