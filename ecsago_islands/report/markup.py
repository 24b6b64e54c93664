"""HTML's small parts. A user's text reaches the page only through `text` or `as_script`."""

import json
import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np

LONGEST_NAME = 100
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")


def text(words: str, most: int = 300) -> str:
    """Escaped, on one line, and without the controls that would reverse the text after it."""
    return escape(plain(words, most))


def plain(words: str, most: int = 300) -> str:
    """As `text`, but not escaped."""
    words = _UNPRINTABLE.sub(" ", words)
    return words if len(words) <= most else words[: most - 1] + "…"


def as_script(value: Any) -> str:
    """JSON that cannot end the script element that holds it."""
    found = json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return found.replace("<", "\\u003c")


def name(words: str) -> str:
    """Never broken across lines. A long one loses its middle, as names often differ at the end."""
    half = LONGEST_NAME // 2
    short = words if len(words) <= LONGEST_NAME else f"{words[: half - 1]}…{words[-half:]}"
    return f"<bdi>{text(short)}</bdi>"


def number(value: float, deviation: float, digits: int = 2) -> str:
    """With enough places to show so many `digits` below those of `deviation`."""
    places = digits - int(np.floor(np.log10(deviation))) if deviation else digits
    return f"{value:z,.{max(places, 0)}f}" if -9 < places < 9 else f"{value:.6g}"


def swatch(colour: str) -> str:
    return f'<i style="background:{colour}"></i>'


def table(heads: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "") -> str:
    """The cells are HTML already. One from `shaded` is a whole element."""

    def cell(content: str) -> str:
        return content if content.startswith("<td") else f"<td>{content}</td>"

    top = "".join(f"<th><span>{head}</span></th>" for head in heads)
    body = "\n".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
    return f'<div class="table {kind}"><table><tr>{top}</tr>{body}</table></div>'


def shaded(content: str, strength: float) -> str:
    """A cell from blue at -1, through white, to red at 1."""
    step = round(5 * float(np.clip(strength, -1, 1)))
    return f'<td class="s{step}">{content}</td>' if step else content
