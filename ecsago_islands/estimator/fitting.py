"""Runs the pipeline on rows that are in memory, with or without sample weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray

from .. import pipeline
from ..config import Config
from ..parallel.communicator import Communicator
from ..parallel.devices import callers_gpu, preferring
from ..parallel.timer import Timer
from ..predict import Predictor
from ..preprocess.cleaning import SKIPPED
from ..preprocess.weights import copies, weighted_centers
from ..readers.table.record import Table
from ..readers.table.sparse import row_values, subset
from ..readers.table.stored import on_gpu
from ..results.checkpoints.saving import NoCheckpoints
from ..results.result_file import Contents
from ..tree.exemplars import Exemplars, exemplar_table
from ..tree.labelling import assembled
from ..tree.model import TreeModel


@contextmanager
def placed(X: Any, backend: str, comm: Communicator) -> Iterator[None]:
    """Work on the GPU that holds X, or else on the caller's, or else on the rank's."""
    chosen = callers_gpu(comm, wanted=backend != "cpu")
    if on_gpu(X):
        from ..backends.cuda.devices import gpu_of, using

        with using(gpu := gpu_of(X)), preferring(gpu):
            yield
    else:
        with preferring(chosen):
            yield


def run_unweighted(table: Table, config: Config, comm: Communicator) -> Contents:
    timer = Timer(comm)
    with pipeline.run(lambda: table, config, comm, timer, NoCheckpoints()) as run:
        on_root = assembled(table.shape[0], run.blocks)
    return Contents(run.completed(comm, timer), comm.broadcast_value(on_root))


def run_weighted(table: Table, weights: ndarray, config: Config, comm: Communicator) -> Contents:
    """Cluster copies of the rows, and then label and count the rows themselves."""
    rows, min_size = copies(weights, row_values(table.values)), config.min_cluster_size
    in_copies = min_size and max(1, round(min_size * min(1, len(rows) / weights.sum())))
    copied = replace(table, values=subset(table.values, rows))
    result = run_unweighted(copied, replace(config, min_cluster_size=in_copies), comm).result

    labelling = comm.on_root(lambda: Predictor(result)(table))
    labels, count = labelling.labels, len(result.sizes)
    sizes = np.bincount(labels[labels >= 0], minlength=count)

    def own_exemplars() -> ndarray:
        found = Exemplars(result.prepared_centers, sizes)
        Predictor(result)(table, found)
        return exemplar_table([found.best], count)

    model = result.model
    assert isinstance(model, TreeModel) and labelling.leaves is not None
    result = replace(
        result,
        model=replace(model, tree=model.tree.recounted(labelling.leaves)),
        config=replace(result.config, min_cluster_size=min_size),
        rows=len(labels),
        skipped=int(np.count_nonzero(labels == SKIPPED)),
        sizes=sizes,
        exemplars=comm.on_root(own_exemplars),
        centers=comm.on_root(
            lambda: weighted_centers(table, result.preparation, labels, weights, count)
        ),
    )
    return Contents(result, labelling)
