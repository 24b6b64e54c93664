from support import COMMAND, execute

from ecsago_islands.cli import doctor, main


def test_each_rank_gets_a_line(tmp_path, backend_name):
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if backend_name == "cpu" else {}
    outcome = execute([*COMMAND, "doctor"], tmp_path, 3, hidden)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    assert outcome.stdout.count("kernel ok; collective ok") == 3
    assert ("GPU none" in outcome.stdout) == (backend_name == "cpu")


def test_a_missing_mpi_library_is_a_note_when_alone(tmp_path):
    outcome = execute([*COMMAND, "doctor"], tmp_path, env={"MPI4PY_LIBMPI": "/absent/libmpi.so"})
    assert outcome.returncode == 0, outcome.stderr
    assert "host " in outcome.stdout


def test_an_unusable_gpu_is_a_problem_with_a_remedy(monkeypatch, capsys):
    monkeypatch.setattr(doctor, "_mpi_library", lambda: ("none", "no libmpi"))
    monkeypatch.setattr(doctor, "find_gpu", lambda rank: (0, "", "the driver is too old"))
    monkeypatch.setattr(doctor, "gpu_present", lambda: True)
    assert main(["doctor"]) == 1
    out = capsys.readouterr().out
    assert "the driver is too old. Install the extra" in out
    assert "install the mpich extra" in out
