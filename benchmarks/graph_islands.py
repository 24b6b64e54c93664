"""What islands, evolution and migration add to the mean adjusted Rand index on real data."""

from .data import REAL_GROUPS
from .quality import arguments, compare

SEARCHES = {"no evolution": {"generations": 0}, "isolated": {"migrants": 0}, "ring": {}}


def main():
    parser = arguments(__doc__, REAL_GROUPS)
    parser.add_argument("--backend", default="auto")
    options = parser.parse_args()
    methods = {
        f"Islands: {islands}, {name}": {"islands": islands, "backend": options.backend, **settings}
        for islands in (1, 4, 16)
        for name, settings in SEARCHES.items()
        if islands > 1 or name != "ring"
    }
    compare(methods, options)


if __name__ == "__main__":
    main()
