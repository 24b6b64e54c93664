"""The command lines that start from a result. Loads nothing heavy, so that --help is quick."""

import argparse
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from ..config import TEXT_SETTINGS, Config
from ..utils.errors import InputError
from .arguments import PROGRAM, Parser, add_settings, settings_of, stem

_DEVICE_SETTINGS = "backend", "threads"


@dataclass(frozen=True, kw_only=True)
class ResultArguments:
    result: Path
    output: Path
    overwrite: bool
    clusters: int | None = None  # the level to take
    inputs: tuple[Path, ...] = ()
    config: Config = field(default_factory=Config)  # says how to read those, and where to work
    twins: bool = False  # whether other tasks of a launch may be running this very command


@dataclass(frozen=True, kw_only=True)
class PredictArguments(ResultArguments):
    key: str


@dataclass(frozen=True, kw_only=True)
class EditArguments(ResultArguments):
    splits: list[tuple[int, int | list[int] | None]]
    merges: list[list[int]]
    names: dict[int, str]


@dataclass(frozen=True, kw_only=True)
class ExportArguments(ResultArguments):
    format: str


@dataclass(frozen=True, kw_only=True)
class SampleArguments(ResultArguments):
    rows: int
    without: Path | None
    strangest: float


@dataclass(frozen=True, kw_only=True)
class DuplicatesArguments(ResultArguments):
    similarity: float | None
    distance: float | None


def parse_predict(arguments: Sequence[str]) -> PredictArguments:
    purpose = "Label new rows, prepared as the clustered ones were. Columns are matched by name."
    reading = "dataset", "id_column", *TEXT_SETTINGS, *_DEVICE_SETTINGS
    output = "LABELS.csv|.parquet|.h5|.h5ad"
    parser = _parser("predict", purpose, output, "NAME.labels.csv", inputs="+", settings=reading)
    parser.add_argument("--key", help="the column of obs in an .h5ad output (default: ecsago)")
    parsed = parser.parse(arguments)
    parsed.output = parsed.output or Path(f"{stem(parsed.inputs[0])}.labels.csv")
    if parsed.key is not None and parsed.output.suffix.lower() != ".h5ad":
        raise InputError(f"--key names a column of an .h5ad output, and {parsed.output} is none")
    return PredictArguments(**_shared(parsed), key="ecsago" if parsed.key is None else parsed.key)


def parse_report(arguments: Sequence[str]) -> ResultArguments:
    purpose = "Show a result as one self-contained page."
    parsed = _parser("report", purpose, "REPORT.html", "NAME.html").parse(arguments)
    parsed.output = parsed.output or Path(f"{stem(parsed.result)}.html")
    return ResultArguments(**_shared(parsed))


def parse_edit(arguments: Sequence[str]) -> EditArguments:
    purpose = "Split, merge and name clusters. Numbers are RESULT's, or those of its level K."
    add = (parser := _parser("edit", purpose, "NEW.h5")).add_argument
    many: dict[str, Any] = {"action": "append", "default": []}
    add(
        "--split",
        **many,
        metavar="3[:N]",
        help="in its stable parts, or in N; 3@8,11 opens those nodes",
    )
    add("--merge", **many, metavar="4,7", help="they take the lowest of their numbers")
    add("--name", **many, metavar="3=TEXT")
    parsed = parser.parse(arguments)
    if not (parsed.split or parsed.merge or parsed.name or parsed.level is not None):
        raise InputError("there is nothing to edit; give --split, --merge, --name or --clusters")
    numbers = r"-?\d+(?: *, *-?\d+)*"
    splits = _matched(
        parsed.split, "--split", rf"(-?\d+)(?::(-?\d+)|@({numbers}))?", "3, 3:5 or 3@8,11"
    )
    names = _matched(parsed.name, "--name", r"(?s)(-?\d+)=(.*)", "3=TEXT")
    return EditArguments(
        **_shared(parsed),
        splits=[(int(m[1]), int(m[2]) if m[2] else m[3] and _listed(m[3])) for m in splits],
        merges=[_listed(m[0]) for m in _matched(parsed.merge, "--merge", numbers, "4,7")],
        names={int(m[1]): m[2] for m in names},
    )


def parse_export(arguments: Sequence[str]) -> ExportArguments:
    purpose = (
        "Write tables of the clusters, the tree, the rows and the counts; with INPUT, markers."
    )
    parser = _parser("export", purpose, "FOLDER", inputs="*")
    parser.add_argument("--format", choices=("csv", "parquet"), default="csv")
    parsed = parser.parse(arguments)
    return ExportArguments(**_shared(parsed), format=parsed.format)


def parse_sample(arguments: Sequence[str]) -> SampleArguments:
    purpose = "Draw rows that are spread evenly over the clusters and their branches."
    add = (parser := _parser("sample", purpose, "FILE.csv|.parquet")).add_argument
    add("--rows", type=int, metavar="N", required=True, help="how many to draw")
    add("--without", type=Path, metavar="FILE", help="leave out its rows, as of `duplicates`")
    add(
        "--strangest",
        type=float,
        default=0.5,
        metavar="SHARE",
        help="of a leaf's rows, to take by outlier score, not at random (default: %(default)s)",
    )
    add("--seed", type=int, default=argparse.SUPPRESS, metavar="N", help="default: the run's")
    parsed = parser.parse(arguments)
    if not 0 <= parsed.strangest <= 1:
        raise InputError(f"--strangest must be from 0 to 1, not {parsed.strangest}")
    own = {name: getattr(parsed, name) for name in ("rows", "without", "strangest")}
    return SampleArguments(**_shared(parsed), **own)


def parse_duplicates(arguments: Sequence[str]) -> DuplicatesArguments:
    purpose = "List the rows of the run's input that are near a row which is kept."
    settings = *_DEVICE_SETTINGS, "device_memory"
    parser = _parser("duplicates", purpose, "FILE.csv|.parquet", None, "+", settings, levels=False)
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--similarity", type=float, metavar="S", help="the least cosine of a near pair")
    add("--distance", type=float, metavar="D", help="the greatest distance, for a Euclidean result")
    parsed = parser.parse(arguments)
    if parsed.similarity is not None and not 0 < parsed.similarity <= 1:
        raise InputError(f"--similarity must be above 0 and at most 1, not {parsed.similarity}")
    if parsed.distance is not None and not 0 <= parsed.distance < math.inf:
        raise InputError(f"--distance must be 0 or more, not {parsed.distance}")
    bounds = {"similarity": parsed.similarity, "distance": parsed.distance}
    return DuplicatesArguments(**_shared(parsed), **bounds)


# Each is done by the module of its name. With its parser is whether ranks can divide its work.
COMMANDS = {
    "predict": (parse_predict, True),
    "report": (parse_report, False),
    "edit": (parse_edit, False),
    "export": (parse_export, False),
    "sample": (parse_sample, False),
    "duplicates": (parse_duplicates, True),
}


def _parser(
    name: str,
    description: str,
    output: str,
    default: str | None = None,
    inputs: str = "",
    settings: Sequence[str] = (),
    levels: bool = True,
) -> Parser:
    parser = Parser(prog=f"{PROGRAM} {name}", description=description, allow_abbrev=False)
    add = parser.add_argument
    add("result", type=Path, metavar="RESULT.h5")
    if inputs:
        add("inputs", nargs=inputs, type=Path, metavar="INPUT", default=[])
    shown = default and f"default: {default}"
    add("-o", "--output", type=Path, metavar=output, required=not default, help=shown)
    add("--overwrite", action="store_true", help="replace an existing output")
    if levels:
        add(
            "--clusters", type=int, dest="level", metavar="K", help="take the level with K clusters"
        )
    add_settings(add, (s for s in fields(Config) if s.name in settings))
    return parser


def _shared(parsed: argparse.Namespace) -> dict[str, Any]:
    found = {name: getattr(parsed, name) for name in ("result", "output", "overwrite")}
    found |= {"clusters": getattr(parsed, "level", None), "config": Config(**settings_of(parsed))}
    return found | {"inputs": tuple(getattr(parsed, "inputs", ()))}


def _matched(texts: Sequence[str], flag: str, pattern: str, example: str) -> list[Any]:
    for text in texts:
        if not re.fullmatch(pattern, text):
            raise InputError(f"{flag} takes clusters by number, as in {example}, and not {text!r}")
    return [re.fullmatch(pattern, text) for text in texts]


def _listed(text: str) -> list[int]:
    return list(map(int, text.split(",")))
