"""Flow and mass cytometry's FCS files. FlowIO reads the keywords; the events are read by range,
so that a rank takes only its share.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from flowio import FlowData
from flowio.exceptions import FlowIOException
from numpy import ndarray

from ...preprocess.columns import Request, assign_roles, listing
from ...preprocess.stored import StoredRows
from ...preprocess.table import Table, Texts
from ...utils.errors import InputError
from ...utils.limits import check_shape
from ..arrays import as_texts

log = logging.getLogger(__name__)

VERSIONS = ("2.0", "3.0", "3.1")
JUDGED_EVENTS = 4096
RAW_ABOVE = 100  # arcsinh and logicle give values under 20
WORST_CONDITION = 1e10  # of a spillover matrix
_TYPES = {("F", 32): "f4", ("D", 64): "f8"} | {("I", 8 * n): f"u{n}" for n in (1, 2, 4, 8)}
_ORDERS = {"1,2,3,4": "<", "1,2": "<", "4,3,2,1": ">", "2,1": ">"}
_NO_MARKER = re.compile(
    r"\btime\b|^hdr-t$|^t[lm]sw$"
    r"|(?<![a-z])v?[fsb]sc(?![a-z])|^[fs]s(?![a-z])|scatter"
    r"|^((event|cell).?length|center|offset|width|residual)$",  # a mass cytometer's pulse
    re.IGNORECASE,
)

Events = Callable[[int, int], ndarray]  # gives float64, channels by events


def read_fcs(path: Path, request: Request) -> Table:
    try:
        with path.open("rb") as file:
            fcs = FlowData(file, ignore_offset_discrepancy=True, only_text=True, nextdata_offset=0)
        events = _events(fcs, path)
    except KeyError as error:
        raise InputError(f"{path} is damaged: it lacks the FCS keyword {error}") from None
    except (FlowIOException, re.error) as error:
        raise ValueError(error) from None
    if int(fcs.text.get("nextdata", 0)):
        log.warning("%s holds several data sets, and only the first is read", path)
    channels = [name.strip() for name in fcs.pnn_labels]
    if request.config.compensate:
        events = _compensated(events, *_spillover(fcs, channels, path))

    names, aliases = _names(channels, [name.strip() for name in fcs.pns_labels])
    spare = {i: "time and scatter" for i, name in enumerate(channels) if _NO_MARKER.search(name)}
    roles = assign_roles(
        names, len(names), lambda _: True, request, str(path), spare=spare, aliases=aliases
    )
    chosen = list(roles.features)

    def texts(channel: int | None) -> Texts | None:
        return None if channel is None else lambda *ends: as_texts(events(*ends)[channel])

    shape = fcs.event_count, len(chosen)
    dtype = np.dtype(np.float32 if fcs.data_type.strip().upper() == "F" else np.float64)
    values = StoredRows(lambda *ends: events(*ends)[chosen].T.astype(dtype, "C"), shape, dtype)
    markers = [place for place, channel in enumerate(chosen) if channel not in spare]
    untransformed = request.fitted is None and request.config.arcsinh is None
    if untransformed and (values[:JUDGED_EVENTS][:, markers] > RAW_ABOVE).any():
        log.warning(
            "these look like raw intensities, in which the brightest events decide the clusters; "
            "add --arcsinh 150 for flow cytometry, or --arcsinh 5 for mass cytometry"
        )
    ids, truth, described = map(texts, (roles.id, roles.truth, roles.described))
    return Table(values, str(path), roles.schema, ids, truth, roles.id_name, described=described)


def _names(channels: list[str], markers: list[str]) -> tuple[list[str], dict[str, int]]:
    """Each column goes by its marker, if it has one, and also answers to its channel."""
    counts = Counter(markers)
    both = [f"{marker} ({channel})" for marker, channel in zip(markers, channels, strict=True)]
    names = [
        channel if marker in ("", channel) else marker if counts[marker] == 1 else long
        for marker, channel, long in zip(markers, channels, both, strict=True)
    ]
    return names, {name: i for others in (both, channels) for i, name in enumerate(others)}


def _events(fcs: FlowData, path: Path) -> Events:
    """On the linear scale: with logarithmic amplification and gain undone, and time in seconds."""
    record = _record(fcs, path)
    offset = _offset(fcs, record.itemsize, path)
    tick = float(fcs.text.get("timestep", "").strip() or 1)

    def read(start: int, stop: int) -> ndarray:
        stored = np.fromfile(path, record, stop - start, offset=offset + start * record.itemsize)
        events = np.empty((fcs.channel_count, stop - start))
        for i, row in enumerate(events):
            channel, cells = fcs.channels[i + 1], stored[f"f{i}"].reshape(row.shape)
            if cells.dtype.kind == "u":  # bits above the range are flags
                bits = min((int(channel["pnr"]) - 1).bit_length(), 8 * cells.itemsize)
                cells = cells & ((1 << bits) - 1)
            with np.errstate(all="ignore"):
                row[:] = cells
                decades, least = channel["pne"]
                if decades > 0:
                    row[:] = least * 10 ** (decades * row / channel["pnr"])
                row *= tick if i == fcs.time_index else 1 / (channel["png"] or 1)
        return events

    return read


def _record(fcs: FlowData, path: Path) -> np.dtype:
    """The type of one event."""
    if fcs.version not in VERSIONS:
        raise InputError(f"{path} is FCS {fcs.version!r}; export it as FCS 3.1")
    check_shape((fcs.event_count, fcs.channel_count), path)
    if not fcs.channels or sorted(fcs.channels) != list(range(1, fcs.channel_count + 1)):
        raise InputError(
            f"{path} declares {fcs.channel_count:,} channels, but names {len(fcs.channels):,}"
        )
    kind, mode, order = (
        fcs.text[key].replace(" ", "").upper() for key in ("datatype", "mode", "byteord")
    )
    if mode != "L":
        raise InputError(f"{path} holds histograms, not a list of events")
    sizes = [fcs.text[f"p{number}b"].strip() for number in sorted(fcs.channels)]
    types = [_TYPES.get((kind, int(bits) if bits.isdigit() else 0), "") for bits in sizes]
    if not all(types) or order not in _ORDERS:
        raise InputError(
            f"{path} has events of type {kind!r}, {listing(sorted(set(sizes)))} bits and byte "
            f"order {order!r}, which cannot be read; export it as FCS 3.1 with floats"
        )
    return np.dtype([("", _ORDERS[order] + code) for code in types])


def _offset(fcs: FlowData, event_bytes: int, path: Path) -> int:
    """Where the events start. The header says 0 if they reach beyond its eight digits."""
    start, last = fcs.header["data_start"], fcs.header["data_stop"]
    if fcs.version != "2.0":
        if start not in (0, stated := int(fcs.text["begindata"])):
            raise InputError(f"{path} is damaged: its events start at byte {start} or {stated}")
        start, last = stated, int(fcs.text["enddata"])
    size, room = fcs.event_count * event_bytes, last + 1 - start
    if size and not 0 <= room - size < max(event_bytes, 2):  # many writers end one byte late
        raise InputError(
            f"{path} declares {fcs.event_count:,} events, but has room for {room // event_bytes:,}"
        )
    if fcs.event_count < 0 or start + size > fcs.file_size:
        raise InputError(f"{path} is cut short: it declares {fcs.event_count:,} events")
    return start


def _spillover(fcs: FlowData, channels: list[str], path: Path) -> tuple[list[int], ndarray]:
    """The matrix's channels, and the share of each row's dye that each column's detector sees."""
    text = fcs.text.get("spillover", "").strip() or fcs.text.get("spill", "").strip()
    first, *cells = (cell.strip() for cell in text.split(","))
    if first in ("", "0"):
        raise InputError(f"--compensate needs a spillover matrix, and {path} has none")
    try:
        count = int(first)
        matrix = np.array(cells[count:], float).reshape(count, count)
    except ValueError:
        raise InputError(f"the spillover matrix of {path} is cut short or damaged") from None
    places = {str(i + 1): i for i in range(len(channels))}  # some writers give numbers
    places |= {name: i for i, name in enumerate(channels)}
    if unknown := [name for name in cells[:count] if name not in places]:
        raise InputError(f"{path} lacks channel {listing(unknown)} of its spillover matrix")
    found = [places[name] for name in cells[:count]]
    sound = len(set(found)) == count and np.isfinite(matrix).all()
    if not sound or not np.linalg.cond(matrix) < WORST_CONDITION:
        raise InputError(f"the spillover matrix of {path} has no inverse")
    if np.array_equal(matrix, np.eye(count)):
        log.warning("the spillover matrix of %s is the identity, so it changes nothing", path)
    return found, matrix


def _compensated(events: Events, channels: list[int], spillover: ndarray) -> Events:
    inverse = np.linalg.inv(spillover)

    def read(start: int, stop: int) -> ndarray:
        block = events(start, stop)
        # Term by term, since BLAS would round an event by its place in the block.
        terms = zip(inverse, channels, strict=True)
        with np.errstate(all="ignore"):
            block[channels] = sum(np.outer(shares, block[channel]) for shares, channel in terms)
        return block

    return read
