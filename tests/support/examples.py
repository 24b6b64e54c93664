"""Runs the examples on a page of the manual, and compares what they print."""

import re
import shlex
from pathlib import Path

import numpy as np

from ecsago_islands.cli import main
from ecsago_islands.cli.commands import COMMANDS
from support import ROOT

DOTS, DECIMAL = r"\.\.\.", r"(?<![\w.])\d+\.\d+"
TOLERANCE = 0.025  # of a score, since another processor may round differently


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def agrees(shown, printed):
    """Text and whole numbers must be equal, and decimals close. "..." stands for part of a line or,
    alone on its line, for any lines.
    """
    pattern, figures = "", []
    for token in re.split(f"(^{DOTS}\n|{DOTS}|{DECIMAL})", shown, flags=re.MULTILINE):
        if token == "...\n":
            pattern += r"(?:.*\n)*?"
        elif token == "...":
            pattern += ".+"
        elif re.fullmatch(DECIMAL, token):
            pattern += r"(\d+(?:\.\d+)?)"
            figures.append(float(token))
        else:
            pattern += re.escape(token)
    found = re.fullmatch(pattern, printed)
    return bool(found) and np.allclose([*map(float, found.groups())], figures, 0, TOLERANCE)


def follow(page, names, capsys):
    """Run a page's Python and its commands, and compare what those print."""
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
        for line, shown in re.findall(r"^\$ (.*)\n([^$]*)", code, re.MULTILINE):
            program, *arguments = shlex.split(line)
            if program == "cat":
                printed = Path(*arguments).read_text()
            else:
                if arguments[0] not in COMMANDS and "--backend" not in arguments:
                    arguments += ["--backend", "cpu"]  # the pages show this backend's figures
                assert main(arguments) == 0
                printed = "".join(reversed(capsys.readouterr()))
            assert agrees(shown, printed), f"{page} shows\n{shown}but `{line}` prints\n{printed}"
    return names
