"""Every setting of a run, with its default, its range and its help text.

The flags, the TOML keys and the estimator's parameters all come from `Config`.
"""

import difflib
import math
import numbers
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any

from .utils.errors import InputError

MOST_INDIVIDUALS = 1 << 20
OTHER_COLUMNS = "*"
LOCAL_SETTINGS = ("threads", "device_memory")  # ranks may differ in these, and so may a resumed run
TEXT_SETTINGS = ("delimiter", "decimal", "encoding", "header", "skip_rows")
_PRESET_SETTINGS = {
    "auto": ("min_cluster_size", "resolution"),
    "thesis": ("weight_threshold", "fitness_share", "niche_factor", "mde_rounds"),
}


class Numbers(tuple[float, ...]):
    """The type of a setting that takes a number, a list of them, or their text with commas."""


class Cofactors(str):
    """The type of a setting that takes a number, one for each column, or some by name."""


def _choice(default: str, help: str, *others: str) -> Any:
    return field(default=default, metadata={"help": help, "type": str, "in": (default, *others)})


def _number(default: Any, help: str, kind: type, low: float, high: float) -> Any:
    return field(default=default, metadata={"help": help, "type": kind, "range": (low, high)})


def _text(help: str, shown: str, kind: type = str) -> Any:
    return field(default=None, metadata={"help": help, "type": kind, "shown": shown})


@dataclass(frozen=True)
class Config:
    """A default of None means that the value is chosen at run time, as its help text says."""

    preset: str = _choice(
        "auto", "auto needs no tuning; thesis is the published algorithm", "thesis"
    )
    backend: str = _choice("auto", "where rows are scored; cuda never falls back", "cuda", "cpu")
    seed: int | None = _number(None, "random seed (default: drawn and stored)", int, 0, 2**63 - 1)
    threads: int | None = _number(
        None, "CPU threads per rank (default: its share of the node)", int, 1, 4096
    )

    dataset: str | None = _text("the array to read, where the file holds several", "NAME")
    columns: tuple[str, ...] | None = _text("cluster by these (default: all numeric)", "A,B", tuple)
    exclude: tuple[str, ...] | None = _text("leave these columns out", "A,B", tuple)
    id_column: str | None = _text("carry this column into the output, as text", "COLUMN")
    truth: str | None = _text("known classes to score the clusters against", "COLUMN")
    describe: str | None = _text("a text column to show for each cluster's exemplars", "COLUMN")
    delimiter: str | None = _text("between cells: tab, space or one mark (default: found)", "MARK")
    decimal: str = _choice("auto", "the decimal mark", ".", ",")
    encoding: str | None = _text("default: UTF-8, -16, -32 or Windows-1252, as found", "NAME")
    header: str = _choice("auto", "whether the first line holds names", "yes", "no")
    skip_rows: int | None = _number(None, "lines above the table (default: found)", int, 0, 10**6)

    missing: str = _choice("skip", "what to do with missing or infinite values", "error", "median")
    missing_values: tuple[float, ...] | None = _text(
        "numbers that stand for a missing value", "A,B", Numbers
    )
    compensate: bool = field(
        default=False, metadata={"help": "apply an FCS file's spillover matrix", "type": bool}
    )
    arcsinh: float | Sequence[float] | Mapping[str, float] | None = _text(
        "take arcsinh(value / X): often 5 for mass cytometry, 150 for flow; 150,CD4=800 gives a "
        "column its own",
        "X",
        Cofactors,
    )
    components: int | None = _number(
        None, "cluster on this many principal components; sparse input needs it", int, 1, 4096
    )
    scale: str = _choice("none", "how each column is rescaled", "standard", "minmax", "robust")
    metric: str = _choice("euclidean", "cosine compares the rows' directions", "cosine")

    layout: str = _choice(
        "auto", "whether each rank holds all rows or its share", "replicated", "sharded"
    )
    device_memory: float | None = _number(
        None, "GB of its device that a rank may fill (default: what is free)", float, 0.001, 1e6
    )

    min_cluster_size: int | None = _number(
        None,
        "rows in the smallest cluster of interest (default: from the row count)",
        int,
        1,
        2**62,
    )
    clusters: int | None = _number(
        None, "take the level with this many clusters (default: found)", int, 1, 2**31 - 1
    )
    resolution: float = _number(
        1.0, "take a level with this many times the clusters found", float, 0.1, 10
    )
    noise: str = _choice("label", "label noise rows -1, or assign them too", "assign")
    front: bool = field(
        default=False,
        metadata={"help": "let NSGA-II search the tree for finer levels", "type": bool},
    )

    islands: int | None = _number(None, "number of islands (default: one per rank)", int, 1, 4096)
    population: int | None = _number(
        None, "individuals per island (default: set by the preset)", int, 2, MOST_INDIVIDUALS
    )
    generations: int | None = _number(
        None, "generations to run in full (default: set by the preset)", int, 0, 1_000_000
    )
    scheme: str = _choice("generational", "how an island replaces its population", "steady-state")
    topology: str = _choice("ring", "which islands send to which", "all", "random")
    migration_interval: int = _number(5, "generations between migrations", int, 1, 1_000_000)
    migrants: int | None = _number(
        None, "most prototypes an island sends; 0 isolates it (default: by preset)", int, 0, 4096
    )

    weight_threshold: float = _number(
        0.3, "preset thesis: the weight above which a row counts", float, 0.001, 0.999
    )
    fitness_share: float = _number(
        0.25, "preset thesis: drop prototypes under this share of the best fitness", float, 0, 1
    )
    niche_factor: float = _number(
        10.0, "preset thesis: squared niche radius, in units of the scale", float, 0.001, 1000
    )
    mde_rounds: int = _number(20, "preset thesis: rounds of MDE refinement", int, 0, 10_000)

    def __post_init__(self) -> None:
        for setting in fields(self):
            object.__setattr__(self, setting.name, _checked(setting, getattr(self, setting.name)))
        if (self.islands or 1) * (self.population or 1) > MOST_INDIVIDUALS:
            raise InputError(
                f"{self.islands} islands of {self.population} exceed the limit of "
                f"{MOST_INDIVIDUALS:,} individuals"
            )
        if self.clusters is not None and self.resolution != 1:
            raise InputError("clusters and resolution both choose a level; give only one")
        for preset, names in _PRESET_SETTINGS.items():
            for name in names:
                if preset != self.preset and getattr(self, name) != getattr(Config, name):
                    raise InputError(f"{name} belongs to preset {preset}, not {self.preset}")

    def untried(self, *flags: str) -> list[str]:
        """Those of some flags, such as "--scale standard", whose settings are at their defaults.
        A warning recommends no others.
        """
        names = (flag.split()[0].removeprefix("--").replace("-", "_") for flag in flags)
        return [
            flag
            for flag, name in zip(flags, names, strict=True)
            if getattr(self, name) == getattr(Config, name)
        ]


def _checked(setting: Field[Any], value: Any) -> Any:
    """`value` as a plain Python value of the setting's type."""
    if value is None and setting.default is None:
        return None
    rule, kind = setting.metadata, setting.metadata["type"]
    if kind is Numbers:
        return _numbers(setting.name, value)
    if kind is Cofactors:
        return _cofactors(value)
    if kind is tuple and isinstance(value, str):
        value = [value]
    accepted, wanted = {
        int: (numbers.Integral, "a whole number"),
        float: (numbers.Real, "a number"),
        str: (str, "text"),
        bool: (bool, "true or false"),
        tuple: (list | tuple, "a list of column names"),
    }[kind]
    if getattr(value, "dtype", None) == "bool" and not value.ndim:  # NumPy's is no bool
        value = bool(value)
    valid = isinstance(value, accepted) and isinstance(value, bool) == (kind is bool)
    if valid and kind is tuple:
        valid = bool(value) and all(type(item) in (str, int) for item in value)
        value = [str(item) for item in value] if valid else value
    if "in" in rule:
        choices = ", ".join(name if name[0].isalpha() else repr(name) for name in rule["in"])
        valid, wanted = valid and value in rule["in"], f"one of {choices}"
    if "range" in rule:
        low, high = rule["range"]
        valid, wanted = valid and low <= value <= high, f"{wanted} from {low:,} to {high:,}"
    if not valid:
        raise InputError(f"{setting.name} must be {wanted}, not {value!r}")
    return kind(value)


def _numbers(name: str, value: Any) -> tuple[float, ...] | None:
    """Ascending, and without NaN and infinity, which are missing anyway."""
    items = value.tolist() if hasattr(value, "tolist") else value
    items = items if isinstance(items, list | tuple | set) else [items]
    try:  # by way of text, so that True is no number
        found = {float(word) for item in items for word in str(item).split(",")}
    except ValueError:
        raise InputError(f"{name} must be a number or a list of numbers, not {value!r}") from None
    return tuple(sorted(filter(math.isfinite, found))) or None


def _cofactors(value: Any) -> float | list[float] | dict[str, float]:
    """Text is as on the command line. Among names, OTHER_COLUMNS stands for the rest."""

    def number(item: Any) -> float:
        with suppress(ValueError):
            if 1e-9 <= (found := float(str(item))) <= 1e9:  # by way of text, so True is no number
                return found
        raise InputError(f"arcsinh must be a number from 1e-09 to 1e+09, not {item!r}")

    if isinstance(value, str):
        pairs = [item.rpartition("=")[::2] for item in value.split(",")]
        named = {name.strip() or OTHER_COLUMNS: item for name, item in pairs}
        if "=" in value and len(named) < len(pairs):
            raise InputError(f"arcsinh gives some column two cofactors: {value!r}")
        value = named if "=" in value else value.split(",") if "," in value else value
    if hasattr(value, "keys") and len(value):
        return {str(name): number(item) for name, item in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(number, value)) if isinstance(value, list | tuple) and value else number(value)


def nearest_name(name: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(name, list(known), n=1, cutoff=0)[0]


def load_config(path: Path | None, flags: Mapping[str, Any]) -> Config:
    """Flags beat the TOML file at `path`, which beats the defaults."""
    return Config(**{**(_read_toml(path) if path else {}), **flags})


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read config {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"config {path} is not valid TOML: {error}") from None
    known = [setting.name for setting in fields(Config)]
    for key, value in values.items():
        if isinstance(value, dict) and key != "arcsinh":
            raise InputError(f"config {path} has a table [{key}]; all keys go at the top level")
        if key not in known:
            raise InputError(
                f"unknown key {key!r} in {path}; the nearest is {nearest_name(key, known)!r}"
            )
    return values
