"""What each channel of an FCS file is called, what it measures, and how it is scaled."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ...utils.errors import InputError
from .keywords import Keywords

LEAST_COUNTED = 12  # events, in which a marker's whole numbers could still rise by chance
IN_STEP = 0.99  # the share of a counter's steps that go one way; joined files restart it

COUNTERS = "counters and sample numbers"
_NO_MARKERS = {
    "time and scatter": r"\btime\b|^hdr-t$|^t[lm]sw$"
    r"|(?<![a-z])v?[fsb]sc(?![a-z])|^[fs]s(?![a-z])|scatter"
    r"|^((event|cell).?length|center|offset|width|residual)$",  # a mass cytometer's pulse
    COUNTERS: r"^hdr-(ce|se|v)$|^(index|file|file_scattered)$"
    r"|^(event|file|sample|well|original)[ _.-]?(#|id|no\.?|num|number|index|count)$",
    "distances from beads and barcodes": r"^(bead|bc_separation|mahalanobis)[ _]?dist$",
}


@dataclass(frozen=True)
class Scale:
    """value = least * 10^(decades * stored / range) if there are decades, and then / gain."""

    decades: float
    least: float
    gain: float


@dataclass(frozen=True)
class Channel:
    name: str
    marker: str
    kind: str  # I, F or D
    bits: str
    range: float
    scale: Scale
    old_scale: Scale  # as releases that wrote result formats up to 3 took it

    @property
    def role(self) -> str:
        """Empty for a marker. A marker's name counts only if it is wholly that of a counter."""
        for role, pattern in _NO_MARKERS.items():
            names = [self.name] if role == "time and scatter" else [self.name, self.marker]
            if any(re.search(pattern, name, re.IGNORECASE) for name in names):
                return role
        return ""


def channels_of(keywords: Keywords) -> list[Channel]:
    count = int(keywords["par"])
    numbers = sorted(int(m[1]) for name in keywords.values if (m := re.fullmatch(r"p(\d+)n", name)))
    if not numbers or len(numbers) != count or numbers != list(range(1, count + 1)):
        raise InputError(f"{keywords.path} declares {count:,} channels, but names {len(numbers):,}")
    return [_channel(keywords, f"p{number}") for number in numbers]


def _channel(keywords: Keywords, key: str) -> Channel:
    """Floats are linear whatever $PnE says, and gain divides only linear channels."""
    name = keywords.get(f"{key}n")
    kind = (keywords.get(f"{key}datatype") or keywords["datatype"]).upper()

    def stated(lost: frozenset[str]) -> Scale:
        def get(name: str, default: str) -> str:
            return default if name in lost else keywords.get(name, default)

        decades, least = map(float, get(f"{key}e", "0,0").split(","))
        is_time = name.lower() == "time"
        gain = 1 / (float(get("timestep", "1")) or 1) if is_time else float(get(f"{key}g", "1"))
        return Scale(decades, least or 1, gain or 1) if decades > 0 else Scale(0, 0, gain or 1)

    given = stated(frozenset())
    logarithmic = given.decades and kind == "I"
    scale = Scale(given.decades, given.least, 1) if logarithmic else Scale(0, 0, given.gain)
    top, old = float(keywords[f"{key}r"]), stated(keywords.after_empty)
    return Channel(name, keywords.get(f"{key}s"), kind, keywords[f"{key}b"], top, scale, old)


def column_names(channels: list[Channel]) -> tuple[list[str], dict[str, int]]:
    """Each column goes by its marker, if it has one, and also answers to its channel."""
    counts, own = Counter(c.marker for c in channels), [c.name for c in channels]
    both = [f"{c.marker} ({c.name})" for c in channels]
    names = [
        c.name if c.marker in ("", c.name) else c.marker if counts[c.marker] == 1 else long
        for c, long in zip(channels, both, strict=True)
    ]
    return names, {name: i for others in (both, own) for i, name in enumerate(others)}


def counts_events(first: ndarray, events: int) -> bool:
    """Whether a channel's first stored values number the events, in their order or shuffled."""
    if len(first) < LEAST_COUNTED or not (np.isfinite(first) & (first == np.floor(first))).all():
        return False
    steps = np.diff(first)
    shuffled = len(np.unique(first)) == len(first) and np.ptp(first) < events
    return shuffled or max((steps > 0).mean(), (steps < 0).mean()) >= IN_STEP
