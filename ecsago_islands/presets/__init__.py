"""A preset is the set of rules that the one pipeline runs by."""

from ..config import Config
from ..data.preparation import Box
from ..islands.holding import Holding
from ..islands.preset import Preset
from .auto import Auto
from .thesis import Thesis


def make_preset(holding: Holding, box: Box, config: Config) -> Preset:
    return (Thesis if config.preset == "thesis" else Auto)(holding, box, config)
