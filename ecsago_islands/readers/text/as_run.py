"""Which of the run's settings hold for the input of `predict`."""

import codecs
import logging
from contextlib import suppress
from dataclasses import replace

from ...config import Config
from ...utils.errors import InputError
from ..table.columns import Request, distinct
from .chunks import Chunk
from .delimiter import NAMED_MARKS
from .layout import Layout, find_layout

log = logging.getLogger(__name__)


def layout_as_run(chunk: Chunk, request: Request) -> Layout | None:
    """Try the run's settings, under this call's flags, until they give the run's columns."""
    config, run, fitted = request.config, request.earlier, request.fitted
    if run is None or fitted is None:
        return None
    # A new file may lack the run's title, and may have lost or gained a header.
    attempts = [(run.skip_rows, "yes" if fitted.names else run.header), (None, "auto")]
    for skip_rows, header in attempts if fitted.names else [*attempts, (None, "no")]:
        settings = replace(
            config,
            delimiter=config.delimiter or run.delimiter,
            skip_rows=skip_rows if config.skip_rows is None else config.skip_rows,
            header=header if config.header == "auto" else config.header,
        )
        with suppress(InputError):
            layout = find_layout(chunk, settings)
            if fitted.names and layout.names:
                if set(fitted.names) <= set(distinct(layout.names)):
                    return layout
            elif layout.width == fitted.width:
                if skip_rows and config.skip_rows is None:
                    notice = "skipped %d lines of %s as the run did; --skip-rows 0 keeps them"
                    log.warning(notice, skip_rows, chunk.path)
                return layout
    return None


def decimal_as_run(delimiter: str, run: Config | None) -> str:
    """The run's decimal mark, or "auto" if another delimiter shows another format."""
    if run is None:
        return "auto"
    if run.delimiter is None:  # older results do not record it
        return "auto" if run.decimal == delimiter else run.decimal
    return run.decimal if NAMED_MARKS.get(run.delimiter, run.delimiter) == delimiter else "auto"


def encoding_as_run(run: Config | None) -> str | None:
    """The run's encoding, for a file that is not Unicode."""
    name = run.encoding if run else None
    return name if name and not codecs.lookup(name).name.startswith("utf") else None
