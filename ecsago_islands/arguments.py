"""The command line. Loads nothing heavy, so that --help is quick."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NoReturn

from . import __version__
from .config import Config, load_config, nearest_name
from .errors import InputError

PROGRAM = "ecsago-islands"


@dataclass(frozen=True)
class Job:
    input: Path | None
    output: Path
    overwrite: bool
    config: Config
    checkpoint: Path | None
    resume: bool
    interval: float  # seconds between checkpoints
    dry_run: bool
    ranks: int | None  # that a dry run plans for


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog=PROGRAM,
        usage="[mpirun -n N] %(prog)s [INPUT] [-o RESULT.h5] [options]\n"
        "       [mpirun -n N] %(prog)s doctor",
        description="Find the clusters in a table, with one evolving island on each MPI rank.",
        epilog="Exit status: 0 done, 2 bad input or options, 75 stopped at a checkpoint, "
        "1 anything else.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "input",
        nargs="?",
        type=Path,
        metavar="INPUT",
        help=".npy, .npz, HDF5 or CSV (default: a built-in sample)",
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
    for setting in fields(Config):
        rule = setting.metadata
        default = "" if setting.default is None else f" (default: {setting.default})"
        shown = {int: "N", float: "X", str: "NAME"}[rule["type"]]
        group.add_argument(
            "--" + setting.name.replace("_", "-"),
            type=rule["type"],
            default=argparse.SUPPRESS,
            metavar="|".join(rule.get("in", [shown])),
            help=rule["help"] + default,
        )
    return parser


def parse_job(arguments: Sequence[str]) -> Job:
    parser = _parser()
    parsed, unknown = parser.parse_known_args(arguments)
    if flags := [word.split("=")[0] for word in unknown if word.startswith("-")]:
        nearest = nearest_name(flags[0], parser._option_string_actions)
        raise InputError(f"unknown option {flags[0]}; the nearest is {nearest}")
    if unknown:
        raise InputError(f"there can be only one INPUT, but got {parsed.input} and {unknown[0]}")
    settings = {s.name: getattr(parsed, s.name) for s in fields(Config) if s.name in parsed}
    output = parsed.output or Path(f"{parsed.input.stem if parsed.input else 'sample'}.clusters.h5")
    if parsed.resume and not parsed.checkpoint:
        raise InputError("--resume needs --checkpoint FILE")
    if not parsed.checkpoint_interval >= 0:
        raise InputError(f"--checkpoint-interval must be 0 or more: {parsed.checkpoint_interval}")
    if parsed.ranks is not None and not (parsed.dry_run and parsed.ranks > 0):
        raise InputError("--ranks takes a count of 1 or more, with --dry-run; mpirun starts ranks")
    return Job(
        input=parsed.input,
        output=output,
        overwrite=parsed.overwrite,
        config=load_config(parsed.config, settings),
        checkpoint=parsed.checkpoint,
        resume=parsed.resume,
        interval=parsed.checkpoint_interval,
        dry_run=parsed.dry_run,
        ranks=parsed.ranks,
    )
