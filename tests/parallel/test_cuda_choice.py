"""launch/setup.sh and doctor choose CuPy's build, with stand-ins for nvidia-smi and pip."""

import os
import shutil

import pytest
from support import ROOT, execute

from ecsago_islands.cli import doctor, main

NVIDIA_SMI = """#!/bin/sh
case $1 in
-L) echo "GPU 0: a card" ;;
--query-gpu=compute_cap) printf '%s\\n' $CARDS ;;
*) echo "| NVIDIA-SMI 580.65   Driver Version: 580.65   CUDA Version: $DRIVER |" ;;
esac
"""
# It notes what pip is asked to do.
PYTHON = '#!/bin/sh\n[ "$3" = --version ] || echo "$@" >> "$(dirname "$0")/../../pip.log"\n'


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def set_up(tmp_path, monkeypatch):
    """Runs the set-up on a host, in a .venv with the given packages. Returns pip's commands."""
    program(tmp_path / "bin/nvidia-smi", NVIDIA_SMI)
    program(tmp_path / "bin/mpirun", "")
    program(tmp_path / ".venv/bin/python", PYTHON)
    shutil.copytree(ROOT / "launch", tmp_path / "launch")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)

    def run(driver, cards, packages=()):
        monkeypatch.setenv("DRIVER", driver)
        monkeypatch.setenv("CARDS", cards)
        shutil.rmtree(tmp_path / ".venv/lib", ignore_errors=True)
        for name in packages:
            (tmp_path / f".venv/lib/python3.11/site-packages/{name}-1.0.dist-info").mkdir(
                parents=True
            )
        (tmp_path / "pip.log").write_text("")
        outcome = execute(["bash", "-euo", "pipefail", "-c", ". launch/setup.sh; set_up"], tmp_path)
        assert outcome.returncode == 0, outcome.stderr
        commands = [line.split() for line in (tmp_path / "pip.log").read_text().splitlines()]
        return [" ".join(word for word in words[2:] if word[0] != "-") for words in commands]

    return run


@pytest.mark.parametrize(
    ("driver", "cards", "extra"),
    [
        ("13.0", "7.0", "cuda12"),
        ("13.0", "7.5", "cuda13"),
        ("13.1", "12.0 10.0", "cuda13"),
        ("13.0", "12.0 6.1", "cuda12"),
        ("13.0", "[N/A]", "cuda12"),
        ("12.4", "9.0", "cuda12"),
    ],
)
def test_the_build_fits_the_driver_and_every_card(
    set_up, driver, cards, extra, monkeypatch, capsys
):
    assert set_up(driver, cards) == [f"install .[{extra}]"]
    monkeypatch.setattr(doctor, "_mpi_library", lambda: ("none", "no libmpi"))
    monkeypatch.setattr(doctor, "find_gpu", lambda rank: (0, "", "it cannot compile"))
    monkeypatch.setattr(doctor, "gpu_present", lambda: True)
    assert main(["doctor"]) == 1
    assert f"Install the extra {extra} " in capsys.readouterr().out


def test_a_wrong_cupy_is_replaced_with_its_libraries_and_a_right_one_stays(set_up):
    # Another package's libraries stay. The stamp that this leaves must not count below.
    assert set_up("13.0", "7.0", ["nvidia_nccl_cu12"]) == ["install .[cuda12]"]
    thirteen = ["cupy_cuda13x", "cuda_toolkit", "nvidia_cuda_nvrtc"]
    replaced = [f"uninstall {' '.join(thirteen)}", "install .[cuda12]"]
    assert set_up("13.0", "7.0", [*thirteen, "numpy"]) == replaced
    assert set_up("12.8", "9.0", thirteen) == replaced
    assert set_up("13.0", "9.0", thirteen) == []
    assert set_up("13.0", "9.0", ["cupy_cuda12x"]) == []
    both = ["cupy_cuda12x", "cupy_cuda13x"]
    assert set_up("13.0", "9.0", both) == [f"uninstall {' '.join(both)}", "install .[cuda13]"]
