"""Evolutionary clustering on MPI islands, one GPU each."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .estimator import ECSAGO

__all__ = ["ECSAGO", "__version__"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command does not wait for scikit-learn.
    if name == "ECSAGO":
        from .estimator import ECSAGO

        return ECSAGO
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
