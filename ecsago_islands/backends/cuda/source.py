"""The kernels' source text, ready for NVRTC."""

from importlib.resources import files

from .. import front_steps, passes

OPTIONS = ("-std=c++17",)
FIXED_POINT = 2.0**28  # steps of a fixed-point sum, to a ball's radius or to one nat
_CONSTANTS = {
    passes: (
        "RADIAL_BINS",
        "RADIAL_BIN_BITS",
        "TOP_K",
        "NEAREST_ANCHORS",
        "NEGLIGIBLE",
        "AXIS_BINS",
    ),
    front_steps: ("MOST_PARTS", "MOVE", "MERGE", "SPLIT", "CROSS"),
}
_FOLDER = files(__package__) / "kernels"


def kernel_files() -> list[str]:
    return sorted(entry.name for entry in _FOLDER.iterdir() if entry.name.endswith(".cu"))


def kernel_source(file: str, columns: int) -> str:
    """One .cu file for one width. The header is pasted in, so that CuPy's cache sees its edits."""
    parts = [(_FOLDER / name).read_text(encoding="utf-8") for name in ("distances.cuh", file)]
    constants = {name: getattr(home, name) for home, names in _CONSTANTS.items() for name in names}
    constants |= {"COLUMNS": columns, "FIXED_POINT": FIXED_POINT}
    return "\n".join([*(f"#define {name} {value}" for name, value in constants.items()), *parts])
