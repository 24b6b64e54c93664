"""A preset is the set of rules that the one pipeline runs by."""

from ..backends.protocol import Backend
from ..config import Config
from ..data.preparation import Box
from .auto import Auto
from .protocol import Preset
from .thesis import Thesis


def make_preset(backend: Backend, box: Box, config: Config) -> Preset:
    return (Thesis if config.preset == "thesis" else Auto)(backend, box, config)
