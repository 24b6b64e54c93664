"""Other clusterers, each a function of the rows, the true count and a seed.

Leiden, EVoC and UMAP need packages that this project does not depend on:
pip install scanpy igraph evoc umap-learn
"""

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.mixture import GaussianMixture

MIXTURE_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60)


def hdbscan(X, count, seed):
    return HDBSCAN(min_cluster_size=max(5, len(X) // 200), copy=True).fit_predict(X)


def mixture_by_bic(X, count, seed):
    X, shape = np.float64(X), "full" if X.shape[1] <= 16 else "diag"
    sizes = [size for size in MIXTURE_SIZES if size <= len(X) // 10]
    fits = (
        GaussianMixture(size, covariance_type=shape, random_state=seed).fit(X) for size in sizes
    )
    return min(fits, key=lambda fit: fit.bic(X)).predict(X)


def kmeans_told_the_count(X, count, seed):
    return KMeans(count, n_init=3, random_state=seed).fit_predict(X)


def leiden(X, count, seed):
    """As scanpy runs it: 15 neighbours, and a resolution of 1."""
    import scanpy

    cells = scanpy.AnnData(X)
    scanpy.pp.neighbors(cells, use_rep="X", random_state=seed)
    scanpy.tl.leiden(cells, flavor="igraph", n_iterations=2, random_state=seed)
    return cells.obs["leiden"].to_numpy(int)


def evoc(X, count, seed):
    from evoc import EVoC

    return _without_noise(X, EVoC(random_state=seed).fit_predict(X))


def umap_and_hdbscan(X, count, seed):
    """With BERTopic's settings."""
    from umap import UMAP

    layout = UMAP(n_components=5, min_dist=0, metric="cosine", random_state=seed).fit_transform(X)
    return _without_noise(layout, HDBSCAN(min_cluster_size=10, copy=True).fit_predict(layout))


def _without_noise(X, labels):
    """A noise row takes the cluster of the nearest row that has one, which raises their scores."""
    from sklearn.neighbors import KNeighborsClassifier

    noise = labels < 0
    if noise.any() and not noise.all():
        labels[noise] = KNeighborsClassifier(1).fit(X[~noise], labels[~noise]).predict(X[noise])
    return labels


PEERS = {
    "hdbscan": hdbscan,
    "gmm": mixture_by_bic,
    "kmeans": kmeans_told_the_count,
    "leiden": leiden,
    "evoc": evoc,
    "umap": umap_and_hdbscan,
}
