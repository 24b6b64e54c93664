"""launch/multi-node, with a stand-in for ssh that runs its command on this machine."""

import sys
from pathlib import Path

import h5py
import pytest
from support import ROOT, execute

SCRIPT = ROOT / "launch/multi-node"
SSH = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
echo "$1" >> "$(dirname "$0")/logins"
export TMPDIR="$(dirname "$0")/$1"
mkdir "$TMPDIR"
shift
exec sh -c "$*"
"""


@pytest.mark.skipif(Path(sys.prefix) != ROOT / ".venv", reason="it needs launch/test's .venv")
def test_ranks_start_on_each_host_of_the_file(tmp_path):
    (tmp_path / "hosts").write_text("# two hosts\r\n127.0.0.2 slots=2\r\n\r\n127.0.0.3:1")
    ssh = tmp_path / "ssh"
    ssh.write_text(SSH)
    ssh.chmod(0o755)
    env = {"HYDRA_LAUNCHER_EXEC": str(ssh), "OMPI_MCA_plm_rsh_agent": str(ssh)}
    outcome = execute([SCRIPT, "hosts", "-o", "out.h5", "--backend", "cpu"], tmp_path, env=env)
    assert outcome.returncode == 0, outcome.stderr
    assert sorted((tmp_path / "logins").read_text().split()) == ["127.0.0.2", "127.0.0.3"]
    with h5py.File(tmp_path / "out.h5") as file:
        assert (file.attrs["ranks"], len(file["clusters/sizes"])) == (3, 6)


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "cannot read host file"), ("# none\n", "names no host"), ("a:0\n", "'a:0' in hosts")],
)
def test_a_bad_host_file_is_refused(tmp_path, text, message):
    if text:
        (tmp_path / "hosts").write_text(text)
    outcome = execute([SCRIPT, "hosts"], tmp_path)
    assert outcome.returncode == 2
    assert message in outcome.stderr
