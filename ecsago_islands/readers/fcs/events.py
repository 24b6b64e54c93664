"""An FCS file's events, read by range so that a rank takes only its share."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from ...utils.errors import InputError
from ..table.columns import listing
from .channels import Channel
from .keywords import Keywords

_TYPES = {("F", "32"): "f4", ("D", "64"): "f8", ("I", "24"): "3u1"}
_TYPES |= {("I", str(8 * n)): f"u{n}" for n in (1, 2, 4, 8)}

Events = Callable[[int, int], ndarray]  # gives float64, channels by events


def stored_events(keywords: Keywords, channels: list[Channel]) -> Events:
    """As they are in the file, but for the bits above an integer's range, which are flags."""
    record, order = _record(keywords, channels)
    offset = _offset(keywords, record.itemsize)
    places = 256 ** np.arange(3, dtype=np.uint32)[:: 1 if order == "<" else -1]

    def read(start: int, stop: int) -> ndarray:
        first = offset + start * record.itemsize
        stored = np.fromfile(keywords.path, record, stop - start, offset=first)
        events = np.empty((len(channels), stop - start))
        for i, (row, channel) in enumerate(zip(events, channels, strict=True)):
            cells = stored[f"f{i}"] @ places if channel.bits == "24" else stored[f"f{i}"]
            if channel.kind == "I" and channel.range > 0:
                bits = min((int(channel.range) - 1).bit_length(), int(channel.bits))
                cells = cells & ((1 << bits) - 1)
            with np.errstate(all="ignore"):
                row[:] = cells.reshape(row.shape)
        return events

    return read


def linear_events(stored: Events, channels: list[Channel]) -> Events:
    """With logarithmic amplification and gain undone, and time in seconds."""

    def read(start: int, stop: int) -> ndarray:
        events = stored(start, stop)
        with np.errstate(all="ignore"):
            for row, channel in zip(events, channels, strict=True):
                if (scale := channel.scale).decades:
                    row[:] = scale.least * 10 ** (scale.decades * row / channel.range)
                row *= 1 / scale.gain
        return events

    return read


def _record(keywords: Keywords, channels: list[Channel]) -> tuple[np.dtype, str]:
    """The type of one event, and its byte order."""
    path, stated = keywords.path, keywords["byteord"].replace(" ", "")
    if keywords.get("mode", "L").upper() != "L":
        raise InputError(f"{path} holds histograms, not a list of events")
    rising = list("12345678"[: stated.count(",") + 1])
    order = {",".join(rising): "<", ",".join(rising[::-1]): ">"}.get(stated)
    types = [_TYPES.get((channel.kind, channel.bits.lstrip("0")), "") for channel in channels]
    if not all(types) or not order:
        kinds, sizes = (sorted({getattr(c, n) for c in channels}) for n in ("kind", "bits"))
        raise InputError(
            f"{path} has events of type {listing(kinds)}, {listing(sizes)} bits and byte "
            f"order {stated!r}, which cannot be read; export it as FCS 3.1 with floats"
        )
    return np.dtype([("", order + code) for code in types]), order


def _offset(keywords: Keywords, event_bytes: int) -> int:
    """Where the events start. The header says 0 if they reach beyond its eight digits."""
    path, count, (start, last) = keywords.path, int(keywords["tot"]), keywords.data
    if not count:
        return 0
    if keywords.version != "2.0" and (keywords.get("begindata") or not start):
        if start not in (0, stated := int(keywords["begindata"])):
            raise InputError(f"{path} is damaged: its events start at byte {start} or {stated}")
        start, last = stated, int(keywords["enddata"])
    size, room = count * event_bytes, last + 1 - start
    if not 0 <= room - size < max(event_bytes, 2):  # many writers end one byte late
        raise InputError(
            f"{path} declares {count:,} events, but has room for {room // event_bytes:,}"
        )
    if count < 0 or start + size > path.stat().st_size:
        raise InputError(f"{path} is cut short: it declares {count:,} events")
    return start
