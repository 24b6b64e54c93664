"""The scikit-learn face."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import asdict, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy import ndarray
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted

from ..analysis.editing import Changes, edited, with_exemplars
from ..analysis.tally import Tally
from ..config import Config
from ..graph.scores import silhouette
from ..mixture.model import Labelling
from ..parallel.communicator import Communicator
from ..predict import Predictor, prepared_rows
from ..preprocess.weights import checked_weights
from ..readers.memory import table_of
from ..readers.table.columns import Request
from ..readers.table.record import Table
from ..results.record import Result
from ..results.result_file import Contents, open_result, read_contents
from ..results.storage.hdf5 import new_file
from ..results.storage.suffixes import check_suffix
from ..results.writing import write_contents
from ..utils.errors import InputError
from ..utils.geometry import distances2
from .fitting import placed, run_unweighted, run_weighted
from .pickling import packed, unpacked

_OPTIONAL = (
    *("feature_names_in_", "levels_", "distinct_levels_", "stability_", "exemplar_indices_"),
    *("tree_", "leaves_", "outlier_scores_", "route_"),
)


class ECSAGO(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Evolutionary clustering that finds the number of clusters itself.

    Parameters
    ----------
    random_state : int, RandomState or None
        The seed. With None one is drawn, and kept as `seed_`.
    n_clusters : int or None
        Take the level with this many clusters, or else the nearest. With None the count is found.
    n_components : int or None
        Cluster on this many principal components. A sparse X needs it.
    arcsinh : float, list, dict or None
        The cofactor of arcsinh(value / cofactor): one for all columns, a list with one for each,
        or a dict by column name, in which "*" stands for the rest.
    comm : mpi4py communicator or None
        Spreads the islands over its ranks. Every rank calls `fit` with the same rows, and every
        rank gets the fitted model. With None, MPI is neither needed nor started. A pickle keeps
        COMM_WORLD or COMM_SELF if MPI is loaded where it is opened, and otherwise has None.
        A rank works on the GPU that holds X, or else on the one that it has set in CuPy, or else
        on the one numbered by its place on the node.
    **others
        As the command's flags of the same names: see `ecsago-islands --help`.

    Attributes
    ----------
    labels_ : int32 array of shape (n_samples,)
        0, 1, ... by falling cluster size, until edited. -1 for noise, and -2 for a row with a
        missing value.
    membership_, probabilities_ : float32 array of shape (n_samples,)
        How firmly each row belongs to its cluster, from 0 to 1.
    n_clusters_ : int
        The count of numbers, with any that a merge has left empty.
    names_ : array of shape (n_clusters_,)
        The texts given to `rename`, and "" for the other clusters.
    cluster_centers_ : array of shape (n_clusters_, n_features), in the input's units
    exemplar_indices_ : int64 array of shape (n_clusters_, 5)
        Each cluster's most typical rows, and -1 where it has fewer.
    feature_names_in_ : array of shape (n_features,), if the columns had names
    levels_, distinct_levels_ : int32 arrays
        The counts of clusters that `predict` can label at, and up to four that stand out.
    stability_ : array of shape (n_clusters_,), under preset auto
        How far independent sets of anchors agree on each cluster, from 0 to 1.
    tree_ : dict of arrays with an entry for each node, fit for a DataFrame
        `parent` (-1 at the root), `size`, `stability`, and `label`: the cluster that the node is
        part of, or -1 above them.
    leaves_ : int32 array of shape (n_samples,)
        Each row's leaf, as an index into those arrays; -1 and -2 as in `labels_`.
    outlier_scores_ : float32 array of shape (n_samples,)
        From 0 to 1, and higher for stranger rows. Over 0.5, a row is far from all others.
    route_ : str
        How the default clusters were found: valleys, round, graph, cloud or thesis.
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
        missing: str = Config.missing,
        missing_values: float | Sequence[float] | None = Config.missing_values,
        arcsinh: float | Sequence[float] | Mapping[str, float] | None = Config.arcsinh,
        n_components: int | None = Config.components,
        scale: str = Config.scale,
        metric: str = Config.metric,
        layout: str = Config.layout,
        device_memory: float | None = Config.device_memory,
        min_cluster_size: int | None = Config.min_cluster_size,
        n_clusters: int | None = Config.clusters,
        resolution: float = Config.resolution,
        noise: str = Config.noise,
        front: bool = Config.front,
        islands: int | None = Config.islands,
        population: int | None = Config.population,
        generations: int | None = Config.generations,
        scheme: str = Config.scheme,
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
        self.missing = missing
        self.missing_values = missing_values
        self.arcsinh = arcsinh
        self.n_components = n_components
        self.scale = scale
        self.metric = metric
        self.layout = layout
        self.device_memory = device_memory
        self.min_cluster_size = min_cluster_size
        self.n_clusters = n_clusters
        self.resolution = resolution
        self.noise = noise
        self.front = front
        self.islands = islands
        self.population = population
        self.generations = generations
        self.scheme = scheme
        self.topology = topology
        self.migration_interval = migration_interval
        self.migrants = migrants
        self.weight_threshold = weight_threshold
        self.fitness_share = fitness_share
        self.niche_factor = niche_factor
        self.mde_rounds = mde_rounds

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X, of shape (n_samples, n_features): an array, a DataFrame, a CuPy array, a
        sparse matrix or an AnnData.

        y is ignored. A row with a `sample_weight` of k counts as k copies of it.
        """
        comm = Communicator()
        if self.comm is not None:
            from ..parallel.mpi import MpiCommunicator

            comm = MpiCommunicator(self.comm)
        with comm.guarded(), placed(X, self.backend, comm):
            with comm.collective_errors():
                config, weights = self._config(), sample_weight
                table = table_of(X, Request(config))
                if weights is not None:
                    weights = checked_weights(weights, table.shape[0])
            if weights is None:
                return self._adopt(run_unweighted(table, config, comm))
            return self._adopt(run_weighted(table, weights, config, comm))

    def predict(self, X: Any, *, n_clusters: int | None = None) -> ndarray:
        """The label of each row of X. A DataFrame's columns are matched by name.

        `n_clusters` picks one of `levels_`, or with a warning the nearest.
        """
        check_is_fitted(self)
        _check_count(n_clusters)
        result = self._result if n_clusters is None else self._result.at_level(int(n_clusters))
        return self._label(X, result).labels

    def score_samples(self, X: Any) -> ndarray:
        """Minus the outlier score of each row of X, so higher for more usual ones."""
        check_is_fitted(self)
        if (scores := self._label(X, self._result).outlier_scores) is None:
            raise InputError("the model is from a release that had no outlier scores; fit it again")
        return -scores

    def transform(self, X: Any) -> ndarray:
        """The distance from each row of X to each cluster's centre, in the space that was
        clustered: after any scaling, and between directions for cosine. NaN for a skipped row.
        """
        check_is_fitted(self)
        result, table = self._result, self._table(X)
        d2 = distances2(prepared_rows(result, table), result.prepared_centers)
        distances = np.sqrt(d2) * result.preparation.unit
        return distances.astype(np.float32 if table.values.dtype == np.float32 else float)

    def score(self, X: Any, y: Any = None) -> float:
        """The silhouette of up to 2,000 of the clustered rows of X, or 0 with under two clusters.

        y is ignored.
        """
        labels = self.predict(X)
        return silhouette(prepared_rows(self._result, self._table(X)), labels) or 0.0

    def split(self, label: int, n_clusters: int | None = None) -> Self:
        """Split a cluster along the tree, in place: in `n_clusters` parts, or else in its stable
        ones. The largest keeps the number, and the others take the next unused ones.
        """
        _check_count(n_clusters)
        return self._edit(Changes(splits=[(label, n_clusters)]))

    def merge(self, labels: Iterable[int]) -> Self:
        """Merge any clusters, in place. They take their lowest number; the others stay empty."""
        if not isinstance(labels, Iterable):
            raise InputError(f"merge takes a list of clusters, not {labels!r}")
        return self._edit(Changes(merges=[list(labels)]))

    def rename(self, names: Mapping[int, str]) -> Self:
        """Name some clusters, in place. An empty name removes one."""
        if not hasattr(names, "items"):
            raise InputError(f"rename takes a dict from clusters to names, not {names!r}")
        return self._edit(Changes(names=dict(names.items())))

    @property
    def probabilities_(self) -> ndarray:
        return self.membership_

    def save(self, path: str | PathLike[str]) -> None:
        """Write the same HDF5 result as the command does, replacing any file at `path`."""
        check_is_fitted(self)
        check_suffix(Path(path), "HDF5")
        contents = self._contents()
        if self._result.tree and not self._result.annotations:
            (tally := Tally(self._result)).add((0, contents.labelling))
            contents = replace(
                contents, result=replace(self._result, annotations=tally.annotations())
            )
        with new_file(Path(path)) as file:
            write_contents(file, contents)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """A fitted estimator from a result of `save` or of the command."""
        with open_result(Path(path)) as file:
            contents = read_contents(file)
        config = contents.result.config
        model = cls(random_state=config.seed, n_clusters=config.clusters)
        model.n_components = config.components
        known = model.get_params()
        model.set_params(**{k: v for k, v in asdict(config).items() if k in known})
        return model._adopt(contents)

    def __getstate__(self) -> dict[str, Any]:
        return packed(super().__getstate__(), self._contents() if "_result" in vars(self) else None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state, contents = unpacked(state)
        if contents:
            self._adopt(contents)
        super().__setstate__(ECSAGO().get_params() | state)  # an older one lacks newer parameters

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copies and clones share the communicator, which cannot be copied."""
        twin = memo[id(self)] = copy(self)
        memo[id(self.comm)] = self.comm
        twin.__dict__.update(deepcopy(vars(self), memo))
        return twin

    def __sklearn_clone__(self) -> Self:
        without_comm = copy(self).set_params(comm=None)
        return BaseEstimator.__sklearn_clone__(without_comm).set_params(comm=self.comm)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = self.n_components is not None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _config(self) -> Config:
        seed: Any = self.random_state
        if isinstance(seed, np.random.RandomState | np.random.Generator):
            seed = int.from_bytes(seed.bytes(4), "little")
        elif seed is not None and not isinstance(seed, numbers.Integral):
            raise InputError(f"random_state must be a whole number, a generator or None: {seed!r}")
        settings = {s.name: getattr(self, s.name) for s in fields(Config) if hasattr(self, s.name)}
        return Config(seed=seed, clusters=self.n_clusters, components=self.n_components, **settings)

    def _table(self, X: Any) -> Table:
        table = table_of(X, self._result.request(Config()))
        if table.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {table.shape[1]} features, but ECSAGO is expecting "
                f"{self.n_features_in_} features as input"
            )
        return table

    def _label(self, X: Any, result: Result) -> Labelling:
        with placed(X, result.config.backend, Communicator()):
            return Predictor(result)(self._table(X))

    def _edit(self, changes: Changes) -> Self:
        check_is_fitted(self)
        result, contents = edited(self._result, changes), self._contents()
        labelling = replace(contents.labelling, labels=result.labels_of(np.asarray(self.leaves_)))
        return self._adopt(Contents(with_exemplars(result, [(0, labelling)]), labelling, self._ids))

    def _contents(self) -> Contents:
        added = (self.leaves_, self.outlier_scores_) if self._result.tree else ()
        return Contents(self._result, Labelling(self.labels_, self.membership_, *added), self._ids)

    def _adopt(self, contents: Contents) -> Self:
        result, labelling = contents.result, contents.labelling
        self._result, self._ids = result, contents.ids
        self.n_features_in_ = len(result.schema.positions)
        for optional in _OPTIONAL:
            self.__dict__.pop(optional, None)
        if result.exemplars is not None:
            self.exemplar_indices_ = result.exemplars
        if result.schema.names:
            self.feature_names_in_ = np.array(result.schema.names, object)
        if result.front:
            self.levels_ = result.front.clusters.copy()
            self.distinct_levels_ = self.levels_[result.front.distinct]
        if result.stability is not None:
            self.stability_ = result.stability
        if tree := result.tree:
            names = "parent", "size", "stability", "label"
            self.tree_ = {name: getattr(tree, name).copy() for name in names}
            self.leaves_, self.outlier_scores_ = labelling.leaves, labelling.outlier_scores
            self.route_ = result.route
        self.labels_ = labelling.labels
        self.membership_ = labelling.membership
        self.n_clusters_ = self._n_features_out = len(result.sizes)
        self.cluster_centers_, self.names_ = result.centers, result.all_names
        self.seed_ = result.config.seed
        return self


def _check_count(n_clusters: object) -> None:
    if isinstance(n_clusters, bool) or not isinstance(n_clusters, numbers.Integral | None):
        raise InputError(f"n_clusters must be a whole number, not {n_clusters!r}")
