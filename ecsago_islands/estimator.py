"""The scikit-learn face."""

import io
import numbers
from dataclasses import asdict, fields
from os import PathLike
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy import ndarray
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from . import pipeline
from .checkpoints import NoCheckpoints
from .config import Config
from .data.table import Table
from .errors import InputError
from .islands.communicator import Communicator
from .labelling import assembled
from .niches.model import Labelling
from .progress import Progress
from .results.file import decode_result, read_result, write_result
from .results.hdf5 import new_file
from .results.result import Result


class ECSAGO(ClusterMixin, BaseEstimator):
    """Evolutionary clustering that finds the number of clusters itself.

    Parameters
    ----------
    random_state : int, RandomState or None
        The seed. With None one is drawn, and kept as `seed_`.
    comm : mpi4py communicator or None
        Spreads the islands over its ranks. Every rank calls `fit` with the same rows, and every
        rank gets the fitted model. With None, MPI is neither needed nor started.
    **others
        As the command's flags of the same names: see `ecsago-islands --help`.

    Attributes
    ----------
    labels_ : int32 array of shape (n_samples,)
        0, 1, ... by falling cluster size; -1 for noise; -2 for a row with a missing value.
    membership_ : float32 array of shape (n_samples,)
        How firmly each row belongs to its cluster, from 0 to 1.
    n_clusters_ : int
    cluster_centers_ : array of shape (n_clusters_, n_features), in the input's units
    seed_ : int

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (300, 2)), rng.normal(20, 1, (200, 2))])
    >>> model = ECSAGO(random_state=0).fit(X)
    >>> model.n_clusters_, model.predict([[0, 1], [19, 20]]).tolist()
    (2, [0, 1])
    """

    def __init__(
        self,
        *,
        preset: str = Config.preset,
        backend: str = Config.backend,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        comm: Any = None,
        threads: int | None = Config.threads,
        scale: str = Config.scale,
        layout: str = Config.layout,
        device_memory: float | None = Config.device_memory,
        min_cluster_size: int | None = Config.min_cluster_size,
        resolution: float = Config.resolution,
        noise: str = Config.noise,
        islands: int | None = Config.islands,
        population: int | None = Config.population,
        generations: int | None = Config.generations,
        topology: str = Config.topology,
        migration_interval: int = Config.migration_interval,
        migrants: int | None = Config.migrants,
        weight_threshold: float = Config.weight_threshold,
        fitness_share: float = Config.fitness_share,
        niche_factor: float = Config.niche_factor,
        mde_rounds: int = Config.mde_rounds,
    ) -> None:
        self.preset = preset
        self.backend = backend
        self.random_state = random_state
        self.comm = comm
        self.threads = threads
        self.scale = scale
        self.layout = layout
        self.device_memory = device_memory
        self.min_cluster_size = min_cluster_size
        self.resolution = resolution
        self.noise = noise
        self.islands = islands
        self.population = population
        self.generations = generations
        self.topology = topology
        self.migration_interval = migration_interval
        self.migrants = migrants
        self.weight_threshold = weight_threshold
        self.fitness_share = fitness_share
        self.niche_factor = niche_factor
        self.mde_rounds = mde_rounds

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster X, of shape (n_samples, n_features). y is ignored."""
        comm = Communicator()
        if self.comm is not None:
            from .islands.mpi import MpiCommunicator

            comm = MpiCommunicator(self.comm)
        with comm.guarded():
            with comm.together():
                config, table = self._config(), self._table(X, reset=True)
            labellings: list[Labelling] = []
            result = pipeline.run(
                lambda: table,
                lambda rows, blocks: labellings.append(assembled(rows, blocks)),
                config,
                comm,
                Progress(comm.traffic),
                NoCheckpoints(),
            )
            return self._adopt(*_broadcast((result, labellings[0]) if result else None, comm))

    def predict(self, X: Any) -> ndarray:
        """The label of each row of X. For the training rows, that is `labels_`."""
        check_is_fitted(self)
        return pipeline.predict(self._result, self._table(X, reset=False))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the same HDF5 result as the command does, replacing any file at `path`."""
        check_is_fitted(self)
        with new_file(Path(path)) as file:
            write_result(file, self._result, Labelling(self.labels_, self.membership_))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """A fitted estimator from a result of `save` or of the command."""
        result, labelling = read_result(Path(path))
        model = cls(random_state=result.config.seed)
        known = model.get_params()
        model.set_params(**{k: v for k, v in asdict(result.config).items() if k in known})
        model.n_features_in_ = len(result.preparation.shift)
        if result.names:
            model.feature_names_in_ = np.array(result.names, object)
        return model._adopt(result, labelling)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _config(self) -> Config:
        seed: Any = self.random_state
        if isinstance(seed, np.random.RandomState | np.random.Generator):
            seed = int.from_bytes(seed.bytes(4), "little")
        elif seed is not None and not isinstance(seed, numbers.Integral):
            raise InputError(f"random_state must be a whole number, a generator or None: {seed!r}")
        settings = {s.name: getattr(self, s.name) for s in fields(Config) if hasattr(self, s.name)}
        return Config(seed=seed, **settings)

    def _table(self, X: Any, reset: bool) -> Table:
        try:
            values = validate_data(self, X, reset=reset, ensure_all_finite=False)
        except ValueError as error:
            raise InputError(str(error)) from error
        return Table(values, "X", tuple(getattr(self, "feature_names_in_", ())))

    def _adopt(self, result: Result, labelling: Labelling) -> Self:
        self._result = result
        self.labels_ = labelling.labels
        self.membership_ = labelling.membership
        self.n_clusters_ = len(result.sizes)
        self.cluster_centers_ = result.centers
        self.seed_ = result.config.seed
        return self


def _broadcast(
    fitted: tuple[Result, Labelling] | None, comm: Communicator
) -> tuple[Result, Labelling]:
    """Rank 0's result on every rank. It travels as an image of the result file."""
    image = io.BytesIO()
    if fitted and comm.size > 1:
        with h5py.File(image, "w") as file:
            write_result(file, *fitted)
    received = comm.broadcast(np.frombuffer(image.getbuffer(), np.uint8))
    return fitted or decode_result(io.BytesIO(received.data))
