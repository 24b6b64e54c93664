"""Opens estimators pickled in the first layout, which named the classes of their result.

Later pickles hold an image of the result file instead, so this table never grows.
"""

import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from ...config import Config
from ...preprocess.preparation import Preparation
from ...readers.table.columns import Schema
from ..model_file import model_from
from ..record import Result
from .levels import OldLevels

_OLD_NAMES = {
    "ecsago_islands.results.result": "Result",
    "ecsago_islands.niches.model": "Model",
    "ecsago_islands.fronts.levels": "Front",
    "ecsago_islands.data.columns": "Schema",
    "ecsago_islands.data.preparation": "Preparation",
}


def register_old_names() -> None:
    """Let `pickle` find each old class, as a plain holder of its fields."""
    for path, name in _OLD_NAMES.items():
        setattr(sys.modules.setdefault(path, ModuleType(path)), name, SimpleNamespace)


def migrated(old: Any) -> Result:
    records = {
        "config": Config(**vars(old.config)),
        "schema": Schema(**vars(old.schema)),
        "preparation": Preparation(**vars(old.preparation)),
        "model": model_from(vars(old.model)),
        "front": old.front and OldLevels.from_stored(vars(old.front)),
    }
    return Result(**vars(old) | records)
