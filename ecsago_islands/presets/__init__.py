"""A preset is the set of rules that the one pipeline runs by."""

from ..config import Config
from ..parallel.rows import Holding
from ..preprocess.preparation import Box
from ..search.rules import Preset
from .auto import Auto
from .thesis import Thesis


def make_preset(holding: Holding, box: Box, config: Config) -> Preset:
    return (Thesis if config.preset == "thesis" else Auto)(holding, box, config)
