"""The passes on one GPU. Scratch memory does not grow as rows times centres."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ...errors import InputError
from ..protocol import RUNGS, BallSums, Contacts, Mixture, MixtureSums, Moments, by_distance
from .cells import CudaCells
from .runtime import NULL, WARP, add_slabs, launch, nan_padded, round_up, slab_zeros, upload

# These follow the kernels' tiles and records.
ROW_PADDING = 64
BALL_GROUP = 128
RANK_TILE = 32
RANKING_BYTES = 64

MOST_SLABS = 2048
MOST_BALLS = 4096  # centres in one launch
CHUNK_ROWS = 1 << 21  # rows whose rankings are held at once
TICKS = 2.0**28  # steps of a fixed-point sum, to a ball's radius or to one nat


class CudaBackend:
    def __init__(self, rows: ndarray, gpu: int) -> None:
        self.shape = n_rows, columns = rows.shape[0], rows.shape[1]
        self._device = cupy.cuda.Device(gpu)
        with self._device:
            try:
                self.rows = cupy.empty((round_up(n_rows, ROW_PADDING), columns), np.float32)
            except cupy.cuda.memory.OutOfMemoryError:
                raise InputError(
                    f"{n_rows:,} rows by {columns:,} need {4e-9 * rows.size:.1f} GB, but GPU {gpu} "
                    f"has {1e-9 * self._device.mem_info[0]:.1f} GB free. "
                    "Put fewer ranks on it, or use the cpu backend."
                ) from None
            self.rows[:n_rows].set(np.ascontiguousarray(rows, np.float32))
            self.rows[n_rows:] = np.nan

    def take(self, indices: ndarray) -> ndarray:
        with self._device:
            return self.rows.take(upload(indices, np.int64), axis=0).get()

    def sibling(self, rows: ndarray) -> "CudaBackend":
        return CudaBackend(rows, self._device.id)

    def close(self) -> None:
        self.rows = None

    def ball_sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        count, d2 = self._balls(
            lambda *staged: self.launch_sums(*staged).get().T, centers, radii2
        ).T
        return BallSums(count.astype(np.int64), d2)

    def ball_ladders(self, centers: ndarray, tops: ndarray) -> ndarray:
        def run(centers: Any, tops: Any) -> ndarray:
            counts = cupy.zeros((len(tops), RUNGS), np.int64)
            self._launch_balls("ball_ladders", centers, tops, counts)
            return counts.get()

        return self._balls(run, centers, tops)

    def ball_pulls(self, centers: ndarray, radii2: ndarray) -> ndarray:
        def run(centers: Any, radii2: Any, ticks: Any) -> ndarray:
            sums = cupy.zeros((len(radii2), self.shape[1] + 1), np.int64)
            self._launch_balls("ball_pulls", centers, radii2, ticks, sums)
            return sums.get()

        ticks = (TICKS / np.sqrt(np.maximum(radii2, 1e-38))).astype(np.float32)
        sums = self._balls(run, centers, radii2, ticks).astype(float)
        sums[:, :-1] /= ticks[:, None]
        return sums

    def stage_balls(self, centers: ndarray, *values: ndarray) -> list[Any]:
        """Upload centres piece by piece, so that a warp reads neighbouring addresses."""
        padded = nan_padded(centers, BALL_GROUP)
        piece = math.gcd(self.shape[1], 4)
        pieces = padded.reshape(len(padded), self.shape[1] // piece, piece).swapaxes(0, 1)
        return [upload(pieces), *(upload(nan_padded(array, BALL_GROUP)) for array in values)]

    def launch_sums(self, centers: Any, radii2: Any) -> Any:
        """Counts and sums of d² for staged centres, left on the device."""
        partial = cupy.empty((self._slabs()[0], 2, len(radii2)))
        self._launch_balls("ball_sums", centers, radii2, partial)
        return add_slabs(partial)

    def _balls(self, run: Callable[..., ndarray], *arrays: ndarray) -> ndarray:
        """Stage each batch of balls for `run`, and join its results."""
        count = len(arrays[0])
        with self._device:
            parts = [
                run(*self.stage_balls(*(array[start : start + MOST_BALLS] for array in arrays)))
                for start in range(0, count or 1, MOST_BALLS)
            ]
        return (parts[0] if len(parts) == 1 else np.concatenate(parts))[:count]

    def _slabs(self) -> tuple[int, int]:
        """Their number and their length, which depend on the row count alone."""
        slab_rows = round_up(-(-self.shape[0] // MOST_SLABS), 32)
        return -(-self.shape[0] // slab_rows), slab_rows

    def _launch_balls(self, name: str, centers: Any, radii2: Any, *arguments: Any) -> None:
        slabs, slab_rows = self._slabs()
        balls = self.rows, self.shape[0], slab_rows, centers, radii2, len(radii2)
        threads = slabs * len(radii2) // BALL_GROUP * WARP
        self._launch(f"balls.cu:{name}", threads, *balls, *arguments)

    def cheapest(self, mixture: Mixture) -> tuple[ndarray, ndarray]:
        with self._device:
            owner, cost = self._owners(replace(mixture, background=np.inf), NULL)
            return owner.get(), cost.get()

    def nearest_moments(self, centers: ndarray, sigma2: ndarray) -> Moments:
        with self._device:
            falloff = upload(-0.5 / sigma2)
            partial = slab_zeros(self.shape[0], len(centers) + 1, self.shape[1] + 2)
            for chunk, rankings in self._rank(by_distance(centers), falloff):
                self._add_moments(chunk, rankings, partial)
            return Moments(add_slabs(partial).get()[:-1])

    def mixture_sums(self, mixture: Mixture) -> MixtureSums:
        size = len(mixture.centers) + 1
        with self._device:
            partial = slab_zeros(self.shape[0], size, self.shape[1] + 2)
            table = cupy.zeros((size * size, 2), np.int64)
            for chunk, rankings in self._rank(mixture):
                self._add_moments(chunk, rankings, partial)
                arguments = rankings, len(rankings), size - 1, np.float32(TICKS), table
                self._launch("mixtures.cu:add_contacts", len(rankings), *arguments)
            total = add_slabs(partial)
            length, listed = cupy.zeros(1, np.int64), cupy.empty((len(table) // 2, 3), np.int64)
            self._launch("mixtures.cu:list_contacts", len(table), table, len(table), length, listed)
            total, listed = total.get(), listed[: length.get()[0]].get()
        pairs, rows, entropy = listed[np.argsort(listed[:, 0])].T
        contacts = Contacts(pairs // size, pairs % size, rows.astype(float), entropy / TICKS)
        return MixtureSums(Moments(total[:-1]), total[-1, -1], contacts)

    def mixture_owners(self, mixture: Mixture, cluster: ndarray) -> tuple[ndarray, ndarray]:
        with self._device:
            owner, membership = self._owners(mixture, upload(cluster, np.int32))
            return owner.get(), membership.get()

    def cells(self, mixture: Mixture, directions: ndarray) -> CudaCells:
        n_rows, width = self.shape[0], directions.shape[1]
        with self._device:
            owner, _ = self._owners(mixture, NULL)
            coordinates = cupy.empty((n_rows, width), np.float32)
            inputs = self.rows, n_rows, owner, upload(mixture.centers), upload(directions), width
            self._launch("cells.cu:project", coordinates.size, *inputs, coordinates)
        return CudaCells(owner, coordinates, len(mixture.centers), self.shape[1])

    def _rank(self, mixture: Mixture, falloff: Any = NULL) -> Iterator[tuple[slice, Any]]:
        """Each chunk of rows with its rankings, which last until the next chunk."""
        centers = upload(nan_padded(mixture.centers, RANK_TILE))
        terms = upload(nan_padded(np.column_stack([mixture.offset, mixture.rate]), RANK_TILE))
        prototypes = centers, terms, len(mixture.centers), np.float32(mixture.background), falloff
        rankings = cupy.empty((min(CHUNK_ROWS, self.shape[0]), RANKING_BYTES), np.uint8)
        for start in range(0, self.shape[0], CHUNK_ROWS):
            n_rows = min(CHUNK_ROWS, self.shape[0] - start)
            threads = round_up(n_rows, ROW_PADDING) // 2
            self._launch(
                "mixtures.cu:rank", threads, self.rows[start:], n_rows, *prototypes, rankings
            )
            yield slice(start, start + n_rows), rankings[:n_rows]

    def _owners(self, mixture: Mixture, cluster: Any) -> tuple[Any, Any]:
        owner, value = cupy.empty(self.shape[0], np.int32), cupy.empty(self.shape[0], np.float32)
        for chunk, rankings in self._rank(mixture):
            arguments = rankings, len(rankings), cluster, owner[chunk], value[chunk]
            self._launch("mixtures.cu:write_owners", len(rankings), *arguments)
        return owner, value

    def _add_moments(self, chunk: slice, rankings: Any, partial: Any) -> None:
        slabs, size, width = partial.shape
        arguments = self.rows[chunk], len(rankings), rankings, size - 1, slabs, partial
        self._launch("mixtures.cu:add_moments", slabs * width, *arguments)

    def _launch(self, kernel: str, threads: int, *arguments: Any) -> None:
        launch(kernel, self.shape[1], threads, *arguments)
