"""The kernels' source text, ready for NVRTC."""

from importlib.resources import files

OPTIONS = ("-std=c++17",)
_FOLDER = files(__package__) / "kernels"


def kernel_files() -> list[str]:
    return sorted(entry.name for entry in _FOLDER.iterdir() if entry.name.endswith(".cu"))


def kernel_source(file: str, columns: int) -> str:
    """One .cu file for one width. The header is pasted in, so that CuPy's cache sees its edits."""
    parts = [(_FOLDER / name).read_text(encoding="utf-8") for name in ("distances.cuh", file)]
    return "\n".join([f"#define COLUMNS {columns}", *parts])
