"""The command line. Loads nothing heavy, so that --help is quick."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from dataclasses import Field, dataclass, fields
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__
from ..config import Config, load_config, nearest_name
from ..utils.errors import InputError

PROGRAM = "ecsago-islands"


@dataclass(frozen=True)
class ClusterArguments:
    inputs: tuple[Path, ...]
    output: Path
    overwrite: bool
    config: Config
    checkpoint: Path | None
    resume: bool
    interval: float  # seconds between checkpoints
    dry_run: bool
    ranks: int | None  # that a dry run plans for
    config_file: Path | None = None


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        parsed, unknown = self.parse_known_args(_with_codes_attached(arguments))
        if flags := [word.split("=")[0] for word in unknown if word.startswith("-")]:
            nearest = nearest_name(flags[0], self._option_string_actions)
            raise InputError(f"unknown option {flags[0]}; the nearest is {nearest}")
        if unknown and "inputs" not in parsed:
            raise InputError(f"there can be only one RESULT, but {unknown[0]} is another")
        if unknown:
            raise InputError(f"{unknown[0]} stands among the options; give all INPUTs together")
        return parsed


def _with_codes_attached(arguments: Sequence[str]) -> list[str]:
    """argparse would take -999,-9999 for an option, unless "=" ties it to its own."""
    words = list(arguments)
    for place in reversed(range(len(words) - 1)):
        if words[place] == "--missing-values" and not words[place + 1].startswith("--"):
            words[place] += "=" + words.pop(place + 1)
    return words


def _parser() -> Parser:
    parser = Parser(
        prog=PROGRAM,
        usage="[mpirun -n N] %(prog)s [INPUT ...] [-o RESULT.h5] [options]\n"
        "       [mpirun -n N] %(prog)s predict RESULT.h5 INPUT ... [-o LABELS] [--clusters K]\n"
        "       %(prog)s report RESULT.h5 [-o REPORT.html] [--clusters K]\n"
        "       %(prog)s edit RESULT.h5 -o NEW.h5 [--split 3[:N]] [--merge 4,7] [--name 3=TEXT]\n"
        "       %(prog)s export RESULT.h5 [INPUT ...] -o FOLDER [--format csv|parquet]\n"
        "       %(prog)s sample RESULT.h5 --rows N -o FILE\n"
        "       [mpirun -n N] %(prog)s duplicates RESULT.h5 INPUT ... --similarity S -o FILE\n"
        "       [mpirun -n N] %(prog)s doctor",
        description="Find the clusters in a table, with one evolving island on each MPI rank.",
        epilog="Exit status: 0 done, 2 bad input or options, 75 stopped at a checkpoint, "
        "1 anything else.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "inputs",
        nargs="*",
        type=Path,
        metavar="INPUT",
        help="text tables, Parquet, Arrow, FCS, .npy, .npz, HDF5 or .h5ad files of one format, "
        "or a folder of them (default: a built-in sample)",
    )
    add(
        "-o",
        "--output",
        type=Path,
        metavar="RESULT.h5",
        help="default: NAME.clusters.h5 in this folder",
    )
    add("--overwrite", action="store_true", help="replace an existing result")
    add("--config", type=Path, metavar="FILE.toml", help="read settings from a file; flags beat it")
    add("--checkpoint", type=Path, metavar="FILE", help="keep the search's state in this file")
    add("--resume", action="store_true", help="go on from the checkpoint, if there is one")
    add(
        "--checkpoint-interval",
        type=float,
        default=300,
        metavar="SECONDS",
        help="time between checkpoints (default: %(default)s)",
    )
    add("--dry-run", action="store_true", help="print the plan and its memory, and stop")
    add("--ranks", type=int, metavar="N", help="with --dry-run: plan for this many ranks")
    add("--version", action="version", version=f"{PROGRAM} {__version__}")
    group = parser.add_argument_group("settings (also config keys, with _ for -)")
    add_settings(group.add_argument, fields(Config))
    return parser


def add_settings(add: Callable[..., object], settings: Iterable[Field[Any]]) -> None:
    for setting in settings:
        rule = setting.metadata
        default = "" if setting.default is None else f" (default: {setting.default})"
        shown = rule.get("shown", "N" if rule["type"] is int else "X")
        flag = "--" + setting.name.replace("_", "-")
        if rule["type"] is bool:
            action = argparse.BooleanOptionalAction
            add(flag, action=action, default=argparse.SUPPRESS, help=rule["help"])
            continue
        add(
            flag,
            **({"action": "append"} if issubclass(rule["type"], tuple) else {"type": rule["type"]}),
            default=argparse.SUPPRESS,
            metavar="|".join(rule.get("in", [shown])),
            help=rule["help"] + default,
        )


def settings_of(parsed: argparse.Namespace) -> dict[str, Any]:
    return {s.name: getattr(parsed, s.name) for s in fields(Config) if s.name in parsed}


def stem(path: Path) -> str:
    """The name without its extension, or its two for a packed file."""
    path = Path(path.name or "input")
    return Path(path.stem).stem if path.suffix.lower() in (".gz", ".bz2", ".xz") else path.stem


def parse_job(arguments: Sequence[str]) -> ClusterArguments:
    parsed = _parser().parse(arguments)
    name = stem(parsed.inputs[0]) if parsed.inputs else "sample"
    if parsed.resume and not parsed.checkpoint:
        raise InputError("--resume needs --checkpoint FILE")
    if not parsed.checkpoint_interval >= 0:
        raise InputError(f"--checkpoint-interval must be 0 or more: {parsed.checkpoint_interval}")
    if parsed.ranks is not None and not (parsed.dry_run and parsed.ranks > 0):
        raise InputError("--ranks takes a count of 1 or more, with --dry-run; mpirun starts ranks")
    return ClusterArguments(
        inputs=tuple(parsed.inputs),
        output=parsed.output or Path(f"{name}.clusters.h5"),
        overwrite=parsed.overwrite,
        config=load_config(parsed.config, settings_of(parsed)),
        checkpoint=parsed.checkpoint,
        resume=parsed.resume,
        interval=parsed.checkpoint_interval,
        dry_run=parsed.dry_run,
        ranks=parsed.ranks,
        config_file=parsed.config,
    )
