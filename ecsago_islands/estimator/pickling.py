"""A pickled estimator holds an image of its result file, and so names no internal class."""

import sys
from typing import Any

from ..mixture.model import Labelling
from ..results.old_formats.pickles import migrated, register_old_names
from ..results.result_file import Contents, from_image
from ..results.writing import to_image

register_old_names()  # `pickle` imports this module before it looks for them

_IN_IMAGE = "_result", "_ids", "labels_", "membership_", "tree_", "leaves_", "outlier_scores_"


def packed(state: dict[str, Any], contents: Contents | None) -> dict[str, Any]:
    """The attributes of an estimator, as a pickle holds them. `contents` are its result's."""
    names = [name for name, comm in _predefined_communicators().items() if comm is state["comm"]]
    state = state | {"comm": None, "_comm_name": names[0] if names else None}
    if contents is None:
        return state
    return {k: v for k, v in state.items() if k not in _IN_IMAGE} | {"_image": to_image(contents)}


def unpacked(state: dict[str, Any]) -> tuple[dict[str, Any], Contents | None]:
    """The reverse of `packed`, for a pickle of any layout."""
    state, contents = dict(state), None
    if "_image" in state:
        contents = from_image(state.pop("_image"))
    elif "_result" in state:
        labelling = Labelling(state["labels_"], state["membership_"])
        contents = Contents(migrated(state.pop("_result")), labelling)
    if name := state.pop("_comm_name", None):
        state["comm"] = _predefined_communicators().get(name)
    return state, contents


def _predefined_communicators() -> dict[str, Any]:
    """By name, if this process has loaded MPI. No other communicator outlives its process."""
    mpi = sys.modules.get("mpi4py.MPI")
    return {name: getattr(mpi, name) for name in ("COMM_WORLD", "COMM_SELF") if mpi}
