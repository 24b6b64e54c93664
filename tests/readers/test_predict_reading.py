"""predict reads a file as the run did, unless the file or a flag says otherwise."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from support import blobs, read

from ecsago_islands.cli import main

X, Y = blobs((60, 40, 20))
WHOLE = pd.DataFrame(np.rint(1000 * X + 6000).astype(int), columns=["a", "b"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(name, *flags):
    assert main([name, "-o", "run.h5", "--seed", "0", "--backend", "cpu", *flags]) == 0
    return read("run.h5", "labels").tolist()


def predict(name, *flags):
    assert main(["predict", "run.h5", name, "-o", "labels.h5", "--overwrite", *flags]) == 0
    return read("labels.h5", "labels").tolist()


def write(name, text, encoding="utf-8"):
    Path(name).write_text(text, encoding)
    return name


def grouped(mark):
    return "a;b\n" + "".join(f"{a:,};{b:,}\n".replace(",", mark) for a, b in WHOLE.to_numpy())


ROWS = WHOLE.to_csv(index=False, header=False)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (grouped("."), "--decimal ,"),
        (grouped(","), "--decimal ."),
        (WHOLE.to_csv(index=False, sep=":"), "--delimiter :"),
        ("Survey,final\na,b\n" + ROWS, "--skip-rows 1"),
        ("7,7\n" + ROWS, "--skip-rows 1"),
        ("400,450\n" + ROWS, "--header yes"),
        ("0,1\n" + ROWS, "--header no"),
        ("рост,вес\n" + ROWS, "--encoding cp1251"),
        ("a\n" + WHOLE.a.map("{},5\n".format).sum(), "--decimal ,"),
        ("a\n\n" + WHOLE.a.map("{}\n".format).sum() + "\n", ""),
        (",\n" + ROWS + ",\n", ""),
    ],
    ids=lambda value: value[:15],
)
def test_the_same_file_gets_the_same_labels(text, flags):
    labels = run(write("rows.csv", text, "cp1251"), *flags.split())
    assert len(set(labels)) >= 3
    assert predict("rows.csv") == labels


def test_a_detected_mark_carries_over_and_a_flag_beats_it():
    labels = run(write("rows.csv", grouped(".") + "6.000,5;6.000\n"))[:-1]
    assert predict(write("new.csv", grouped("."))) == labels
    assert predict(write("new.csv", grouped(",")), "--decimal", ".") == labels


def test_a_run_without_a_header_settles_a_doubtful_first_row():
    labels = run(write("rows.csv", ROWS))
    assert predict(write("new.csv", "0,1\n" + ROWS))[1:] == labels


def test_files_in_other_formats_still_predict():
    frame = WHOLE.set_axis(["рост", "b"], axis=1) / 1000
    text = "Title\nSurvey;final\n" + frame.to_csv(index=False, sep=";", decimal=",")
    flags = "--skip-rows 2 --delimiter ; --decimal , --header yes --encoding cp1251"
    labels = run(write("rows.csv", text, "cp1251"), *flags.split())
    frame.to_csv("rounded.csv", index=False, float_format="%.3f")
    frame.to_csv("points.csv", index=False, sep=";", encoding="utf-16")
    frame.to_csv("bare.tsv", index=False, sep="\t", header=False)
    frame.to_parquet("rows.parquet")
    np.save("rows.npy", frame.to_numpy())
    for name in ("rounded.csv", "points.csv", "bare.tsv", "rows.parquet", "rows.npy"):
        assert predict(name) == labels, name


def test_a_detected_dataset_carries_over():
    np.savez("one.npz", rows=X)
    np.savez("two.npz", other=-X, rows=X)
    assert run("one.npz") == predict("two.npz")


def test_a_result_that_records_only_its_flags():
    labels = run(write("rows.csv", grouped(".")), "--decimal", ",")
    with h5py.File("run.h5", "r+") as file:
        del file.attrs["checksums"]
        file.attrs["config"] = json.dumps(json.loads(file.attrs["config"]) | {"delimiter": None})
    assert predict("rows.csv") == labels
    assert predict(write("new.csv", (WHOLE + 0.125).to_csv(index=False))) == labels


@pytest.mark.parametrize("top", ["a:b\n", ""])
def test_a_new_file_may_lack_the_title_and_the_header(top):
    rows = ROWS.replace(",", ":")
    labels = run(write("rows.csv", "Survey:final\na:b\n" + rows), "--delimiter=:", "--skip-rows=1")
    assert predict(write("new.csv", top + rows)) == labels


def test_a_new_file_may_gain_a_header():
    labels = run(write("rows.csv", ROWS), "--header", "no")
    assert predict(write("new.csv", "a,b\n" + ROWS)) == labels
