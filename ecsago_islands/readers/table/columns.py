"""Decides what each column of an input is for, whatever its format."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, takewhile
from typing import Any

from ...config import Config, nearest_name
from ...utils.errors import InputError, NoColumns
from ...utils.limits import check_shape
from .unread_vectors import unread_form
from .vectors import columns_of, elements

log = logging.getLogger(__name__)

NAMES_SHOWN = 8
_UNNAMED = re.compile(
    r"|\.\d+|Unnamed: \d+|__index_level_\d+__"
)  # as `distinct` and pandas call such columns


@dataclass(frozen=True)
class Schema:
    """The columns to cluster by, and where they are among all of the input's."""

    names: tuple[str, ...]  # empty if the input has none
    positions: tuple[int, ...]
    width: int

    @property
    def labels(self) -> tuple[str, ...]:
        """What to call each, in messages and flags."""
        return self.names or tuple(map(str, self.positions))

    @property
    def titles(self) -> tuple[str, ...]:
        """What to call each on a page, where a bare number would not do."""
        return self.names or tuple(f"column {position}" for position in self.positions)

    def keeping(self, kept: Sequence[bool]) -> "Schema":
        names, positions = tuple(compress(self.names, kept)), tuple(compress(self.positions, kept))
        return Schema(names, positions, self.width)


@dataclass(frozen=True)
class Request:
    """How to read an input. `predict` also says how the run read its own."""

    config: Config
    fitted: Schema | None = None  # the run's columns
    earlier: Config | None = None  # the run's settings, which hold where they suit this input
    axes: tuple[int, ...] = ()  # the marks of the run's `Embedding`, if it kept any
    old_release: bool = False  # whether the result is of format 3 or earlier
    every: bool = False  # whether to take every column of plain numbers, and no vectors


@dataclass(frozen=True)
class Roles:
    schema: Schema
    id: int | None
    truth: int | None
    id_name: str
    described: int | None
    features: dict[int, int | None]  # the chosen columns, with the length of any vectors


def assign_roles(
    names: Sequence[str],
    width: int,
    numeric: Callable[[int], bool],
    request: Request,
    source: str,
    empty: Callable[[int], bool] = lambda position: False,
    *,
    spare: Mapping[int, str] = {},
    aliases: Mapping[str, int] = {},
    vectors: Mapping[int, Callable[[], int]] = {},
    cells: Callable[[int], Iterable[Any]] = lambda position: (),
) -> Roles:
    """`names` is empty if the input has none. Its columns are then called 0, 1, 2...

    Columns that are `empty`, whatever their type, are used only if --columns or the run names
    them. So are `spare` ones, which come with what they are. `vectors` gives a function for each
    column of vectors, which finds their length, or 0 if there are none. `cells` gives a column's
    values from the top, as Python's objects.
    """
    config, fitted, names = request.config, request.fitted, distinct(names)
    labels = names or list(map(str, range(width)))
    places = {name: i for i, name in enumerate(labels)}
    places |= {name: i for name, i in aliases.items() if name not in places}

    def find(name: str, flag: str) -> int:
        if name not in places:
            hint = f"the nearest is {nearest_name(name, places)!r}"
            hint = hint if names else f"having no names, its columns are 0 to {width - 1}"
            raise InputError(f"{source} has no column {name!r} for {flag}; {hint}")
        return places[name]

    def find_all(items: Iterable[str] | None, flag: str) -> list[int]:
        return list(dict.fromkeys(find(name, flag) for name in split_names(items, places)))

    id_ = None if config.id_column is None else find(config.id_column, "--id-column")
    if id_ is None and request.earlier and request.fitted:
        alike = bool(names) if request.fitted.names else width == request.fitted.width
        name = request.earlier.id_column
        id_ = places.get(name) if alike and name is not None else None
    truth = None if config.truth is None else find(config.truth, "--truth")
    described = None if config.describe is None else find(config.describe, "--describe")
    unwanted = {id_, truth, described, *find_all(config.exclude, "--exclude")}

    def check_readable(columns: Iterable[int], otherwise: str = "") -> None:
        for i in columns:
            readable = vectors[i]() if i in vectors else numeric(i)
            if not readable and (form := unread_form(cells(i))):
                raise InputError(
                    f"column {labels[i]!r} of {source} holds vectors {form}{otherwise}"
                )

    def by_default() -> list[int]:
        for kind in dict.fromkeys(spare.values()):
            if left_out := [labels[i] for i in spare if spare[i] == kind and i not in unwanted]:
                log.info("left out %s: column %s", kind, listing(left_out))
        rest = [i for i in range(width) if i not in unwanted and i not in spare]
        check_readable(rest, ". Or leave the column out, as with --exclude")
        if filled := [i for i in rest if i in vectors and vectors[i]()]:
            return _only_vectors(filled, labels, source)
        if unused := {i for i in rest if not numeric(i) or empty(i)}:
            shown = listing([labels[i] for i in sorted(unused)])
            log.info("left out for holding no numbers: column %s", shown)
        rest = [i for i in rest if i not in unused]
        unnamed = len(list(takewhile(_UNNAMED.fullmatch, labels)))
        named = [i for i in rest if i >= unnamed]
        if named and named != rest:
            log.info("left out the unnamed first column, where pandas and R write row numbers")
        return named or rest

    counts: dict[int, int] = {}  # of the elements that the run took from a column
    if fitted and fitted.names and names:
        counts = _by_name(fitted, places, labels, source)
        features = list(counts)
    elif fitted:
        if fitted.names or names:
            notice = "only one of the result and %s names its columns, so their order counts"
            log.warning(notice, source)
        features = list(fitted.positions) if width == fitted.width and not vectors else by_default()
    elif request.every:
        plain = (i for i in range(width) if i not in unwanted and i not in vectors)
        features = [i for i in plain if not _UNNAMED.fullmatch(labels[i]) and numeric(i)]
    elif config.columns:
        features = [i for i in find_all(config.columns, "--columns") if i not in unwanted]
    else:
        features = by_default()
    if not features:
        raise NoColumns(f"{source} has no numeric column to cluster by, among {listing(labels)}")
    check_readable(features)
    lengths = {i: vectors[i]() for i in features if i in vectors}
    if text := [labels[i] for i in features if not (i in vectors or numeric(i) or empty(i))]:
        raise InputError(f"column {listing(text)} of {source} holds text, not numbers")
    for i, count in counts.items():
        if not count and i in vectors:
            raise InputError(f"column {labels[i]!r} of {source} holds vectors, unlike the run's")
        if count and lengths.get(i) != count:
            if lengths.get(i) or not (i in vectors or empty(i)):
                raise InputError(
                    f"column {labels[i]!r} of {source} has {lengths.get(i, 1):,} numbers to a row, "
                    f"but the clusters were found in vectors of {count:,}"
                )
            lengths[i] = count
    if blank := [labels[i] for i, length in lengths.items() if not length]:
        raise InputError(
            f"every vector in column {listing(blank)} of {source} is null, empty or nested"
        )
    check_shape((1, sum(lengths.values())), source)
    chosen, positions, width = elements(labels, features, lengths)
    if fitted and len(positions) != len(fitted.positions):
        raise InputError(
            f"{source} has {len(positions)} numeric columns, "
            f"but the clusters were found in {len(fitted.positions)}"
        )
    id_name = names[id_] if names and id_ is not None else ""
    schema = Schema(chosen if names else (), positions, width)
    sizes = {i: lengths.get(i) for i in features}
    return Roles(schema, id_, truth, id_name or "id", described, sizes)


def split_names(items: Iterable[str] | None, known: Container[str]) -> list[str]:
    """The names in a flag's items. Commas part them, unless an item is a `known` name."""
    groups = ([item] if item in known else item.split(",") for item in items or ())
    return [name.strip() for group in groups for name in group]


def _only_vectors(vectors: list[int], labels: Sequence[str], source: str) -> list[int]:
    shown = listing([labels[i] for i in vectors])
    if len(vectors) > 1:
        raise InputError(
            f"{source} has several columns of vectors, {shown}; choose with --columns, "
            "or in Python pass only one"
        )
    if len(labels) > 1:
        log.info("using only the vectors in column %s; --columns would choose otherwise", shown)
    return vectors


def _by_name(
    fitted: Schema, places: Mapping[str, int], labels: Sequence[str], source: str
) -> dict[int, int]:
    """The run's columns in this input, each with the length of its vectors, or 0."""
    wanted = columns_of(fitted.names, places)
    if absent := [name for name in wanted if name not in places]:
        raise InputError(
            f"{source} lacks column {listing(absent)}, which the clusters were found in; "
            f"it has {listing(labels)}"
        )
    return {places[name]: length for name, length in wanted.items()}


def distinct(names: Sequence[str]) -> list[str]:
    """A name that recurs becomes name.1, name.2..., as in pandas."""
    found: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for name in names:
        name = unique = name.replace("\0", "").strip()
        while unique in found:
            copies[name] += 1
            unique = f"{name}.{copies[name]}"
        found[unique] = None
    return list(found)


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(repr(name[:60]) for name in names[:NAMES_SHOWN]) + more
