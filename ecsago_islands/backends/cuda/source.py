"""The kernels' source text, ready for NVRTC."""

import re
from importlib.resources import files

from .. import front_steps, passes

OPTIONS = ("-std=c++17",)
_CONSTANTS = {
    passes: (
        "RADIAL_BINS",
        "RADIAL_BIN_BITS",
        "TOP_K",
        "NEAREST_ANCHORS",
        "NEGLIGIBLE",
        "AXIS_BINS",
        "STEPS",
    ),
    front_steps: ("MOST_PARTS",),
}
_FOLDER = files(__package__) / "kernels"


def kernel_files() -> list[str]:
    return sorted(entry.name for entry in _FOLDER.iterdir() if entry.name.endswith(".cu"))


def kernel_source(file: str, columns: int) -> str:
    """One .cu file for one width."""
    return source_of(_read(file), columns)


def source_of(text: str, columns: int) -> str:
    """With the constants defined. Headers are pasted in, so that CuPy's cache sees their edits."""
    constants = {name: getattr(home, name) for home, names in _CONSTANTS.items() for name in names}
    defined = [f"#define {name} {value}" for name, value in constants.items()]
    text = re.sub(r'#include "(.+)"', lambda found: _read(found[1]), text)
    return "\n".join([f"#define COLUMNS {columns}", *defined, _read("distances.cuh"), text])


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")
