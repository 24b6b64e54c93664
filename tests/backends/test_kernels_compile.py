"""Every kernel compiles, with no GPU needed."""

import pytest

from ecsago_islands.backends.cuda.source import OPTIONS, kernel_files, kernel_source

nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="needs the nvrtc extra")

# From the V100 to the RTX 5090. Every width for every card would take twice as long.
WIDTHS = {70: (1, 18, 1000), 80: (18,), 90: (1, 1000), 120: (18,)}
FOR_TENSOR_CORES = "near_tiles.cu", "shortlist.cu", "tensor.cu"  # used only from sm_80 on


def cases():
    return [
        (file, architecture, columns)
        for file in kernel_files()
        for architecture, widths in WIDTHS.items()
        for columns in widths
        if architecture >= 80 or file not in FOR_TENSOR_CORES
    ]


def test_the_kernels_are_found():
    assert "balls.cu" in kernel_files()


@pytest.mark.parametrize(("file", "architecture", "columns"), cases())
def test_kernel_compiles_without_warnings(file, architecture, columns):
    if architecture not in nvrtc.nvrtcGetSupportedArchs()[1]:
        pytest.skip(f"this NVRTC cannot compile for sm_{architecture}")
    source = kernel_source(file, columns).encode()
    _, program = nvrtc.nvrtcCreateProgram(source, file.encode(), 0, [], [])
    options = [option.encode() for option in (*OPTIONS, f"-arch=sm_{architecture}")]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    size = nvrtc.nvrtcGetCUBINSize(program)[1]
    nvrtc.nvrtcDestroyProgram(program)
    lines = log.decode().strip("\0").splitlines()
    assert (int(status), [line for line in lines if "Architectures prior" not in line]) == (0, [])
    assert size > 0
