"""Real ranks that start in less usual ways: in Hydra's port mode, and as under Apptainer."""

import re
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from support import COMMAND, ROOT, blobs, execute, mpirun


@pytest.fixture
def mpich():
    if len(mpirun()) > 1:
        pytest.skip("needs MPICH")


def test_ranks_in_hydras_port_mode_make_one_job(mpich, tmp_path):
    np.save(tmp_path / "rows.npy", blobs()[0])
    flags = "rows.npy", "-o", "out.h5", "--backend", "cpu", "--generations", "2"
    outcome = execute(["-pmi-port", *COMMAND, *flags], tmp_path, ranks=2)
    assert outcome.returncode == 0, outcome.stderr
    (result,) = tmp_path.glob("*.h5")
    with h5py.File(result) as file:
        assert file.attrs["ranks"] == 2


def test_rank_1_explains_a_mismatch_that_rank_0_cannot_see(tmp_path):
    script = "from ecsago_islands import cli; cli.GRACE_SECONDS = 0; exit(cli.main([]))"
    outcome = execute([sys.executable, "-c", script], tmp_path, env={"PALS_RANKID": "1"})
    assert outcome.returncode == 2
    assert outcome.stderr.count("Cray PALS started several ranks") == 1


def image_variables(image):
    lines = re.findall(r"^ENV (.*)", (ROOT / f"docker/Dockerfile.{image}").read_text(), re.M)
    return dict(pair.split("=") for pair in " ".join(lines).split() if "$" not in pair)


def test_the_images_settings_let_each_rank_have_its_own_user_namespace(mpich, tmp_path):
    apart = ["unshare", "--user", "--map-current-user"]
    if not shutil.which("unshare") or subprocess.run([*apart, "true"]).returncode:
        pytest.skip("this machine allows no user namespaces")
    assert image_variables("cpu") == image_variables("cuda")
    outcome = execute([*apart, *COMMAND, "doctor"], tmp_path, 2, image_variables("cpu"))
    assert outcome.stdout.count("collective ok") == 2, outcome.stdout + outcome.stderr
    assert "UCX" not in outcome.stdout + outcome.stderr
