"""Every kernel compiles, with no GPU needed."""

import pytest

from ecsago_islands.backends.cuda.source import OPTIONS, kernel_files, kernel_source

nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="needs the nvrtc extra")


def test_the_kernels_are_found():
    assert "balls.cu" in kernel_files()


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("columns", [1, 18, 1000])
@pytest.mark.parametrize("file", kernel_files())
def test_kernel_compiles_without_warnings(file, columns, architecture):
    source = kernel_source(file, columns).encode()
    _, program = nvrtc.nvrtcCreateProgram(source, file.encode(), 0, [], [])
    options = [option.encode() for option in (*OPTIONS, f"-arch={architecture}")]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    size = nvrtc.nvrtcGetCUBINSize(program)[1]
    nvrtc.nvrtcDestroyProgram(program)
    assert (int(status), log.decode().strip("\0")) == (0, "")
    assert size > 0
