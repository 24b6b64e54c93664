"""Passes over the rows, on the CPU or the GPU. `protocol` says what each pass returns."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .passes import Backend, Device, Rows


def open_backend(rows: "Rows", device: "Device", block_rows: int = 0) -> "Backend":
    """Make float32 `rows` resident on `device`, or stream them if they exceed `block_rows`.

    Only the chosen backend's libraries are loaded.
    """
    if device.backend == "cuda":
        from .cuda.backend import open_cuda as load
    else:
        from .cpu.backend import open_cpu as load  # type: ignore[assignment]
    if 0 < block_rows < rows.shape[0]:
        from .streamed import StreamedBackend

        return StreamedBackend(rows, lambda block: load(block, device), block_rows)
    return load(rows, device)
