"""Whether more rows of the same classes give more clusters."""

import argparse

from ecsago_islands import ECSAGO

from .data import ari, grown, labelled_sets
from .speed.timing import row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds embeddings/clinc.npz")
    parser.add_argument("--rows", type=int, nargs="+", default=(40_000, 2_000_000))
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    source = {name: set_ for name, *set_ in labelled_sets(options.folder, "embeddings")}["clinc"]
    row("Rows", "Seed", "Clusters", "ARI")
    for rows in options.rows:
        for seed in range(options.seeds):
            X, y = grown(*source, rows, seed)
            fit = ECSAGO(random_state=seed).fit(X)
            row(f"{rows:,}", seed, fit.n_clusters_, f"{ari(y, fit.labels_):.3f}")


if __name__ == "__main__":
    main()
