"""Chooses an FCS file's columns, and gives its events as a table."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...utils.errors import EmptyInput
from ...utils.limits import check_shape
from ..arrays import as_texts
from ..table.columns import Request, assign_roles, listing, split_names
from ..table.record import Table, Texts
from ..table.stored import StoredRows
from .channels import COUNTERS, Channel, channels_of, column_names, counts_events
from .compensation import compensated
from .events import linear_events, stored_events
from .keywords import Keywords, read_keywords

log = logging.getLogger(__name__)

JUDGED_EVENTS = 4096
RAW_ABOVE = 100  # arcsinh and logicle give values under 20


def read_fcs(path: Path, request: Request) -> Table:
    config, keywords = request.config, read_keywords(path)
    if not (count := int(keywords["tot"])):
        raise EmptyInput(f"{path} is empty: it has no events")
    channels = channels_of(keywords)
    check_shape((count, len(channels)), path)
    stored = stored_events(keywords, channels)
    events = linear_events(stored, channels)
    events = compensated(events, keywords, channels) if config.compensate else events
    if int(keywords.get("nextdata", "0")):
        log.warning("%s holds several data sets, and only the first is read", path)

    names, aliases = column_names(channels)
    spare = {i: channel.role for i, channel in enumerate(channels) if channel.role}
    first = enumerate(stored(0, min(count, JUDGED_EVENTS)))
    counters = [i for i, values in first if i not in spare and counts_events(values, count)]
    spare |= dict.fromkeys(counters, COUNTERS)
    request = _by_channel(request, channels, names)
    roles = assign_roles(
        names, len(names), lambda _: True, request, str(path), spare=spare, aliases=aliases
    )
    chosen = list(roles.features)
    if request.old_release:
        _warn_if_read_otherwise([channels[i] for i in chosen], channels, keywords, request)

    def texts(channel: int | None) -> Texts | None:
        return None if channel is None else lambda *ends: as_texts(events(*ends)[channel])

    dtype = np.dtype("f4" if {channels[i].kind for i in chosen} == {"F"} else "f8")
    shape = count, len(chosen)
    values = StoredRows(lambda *ends: events(*ends)[chosen].T.astype(dtype, "C"), shape, dtype)
    markers = [place for place, channel in enumerate(chosen) if channel not in spare]
    untransformed = request.fitted is None and config.arcsinh is None
    if untransformed and (values[:JUDGED_EVENTS][:, markers] > RAW_ABOVE).any():
        log.warning(
            "these look like raw intensities, in which the brightest events decide the clusters; "
            "add --arcsinh 150 for flow cytometry, or --arcsinh 5 for mass cytometry"
        )
    ids, truth, described = map(texts, (roles.id, roles.truth, roles.described))
    table = Table(values, str(path), roles.schema, ids, truth, roles.id_name, described=described)
    labels = dict(zip(chosen, roles.schema.labels, strict=True))
    others = {name: labels[i] for name, i in aliases.items() if i in labels}
    return replace(table, aliases=others, counters=tuple(names[i] for i in counters))


def _by_channel(request: Request, channels: list[Channel], names: list[str]) -> Request:
    """Where the run's --columns named a channel, `predict` takes that, whatever its marker."""
    run, fitted = request.earlier, request.fitted
    if not (run and run.columns and fitted and fitted.names) or request.old_release:
        return request
    own = {channel.name: name for channel, name in zip(channels, names, strict=True)}
    known = {*own, *names}
    unwanted = {run.id_column, run.truth, run.describe, *split_names(run.exclude, known)}
    given = [n for n in dict.fromkeys(split_names(run.columns, known)) if n not in unwanted]
    if len(given) != len(fitted.names):
        return request
    wanted = tuple(own.get(name, marker) for name, marker in zip(given, fitted.names, strict=True))
    if other := [f"{b} for {a}" for a, b in zip(fitted.names, wanted, strict=True) if a != b]:
        log.warning("the run's channels have other markers here: %s", listing(other))
    return replace(request, fitted=replace(fitted, names=wanted))


def _warn_if_read_otherwise(
    chosen: list[Channel], channels: list[Channel], keywords: Keywords, request: Request
) -> None:
    mixed = channels if request.config.compensate else chosen
    if changed := [channel.name for channel in mixed if channel.scale != channel.old_scale]:
        log.warning(
            "the result is from an older release, which read channel %s of files such as %s "
            "differently, with $PnE on floats or $PnG on log channels. If it was fitted on such "
            "files, these labels are wrong; cluster them again",
            listing(changed),
            keywords.path,
        )
