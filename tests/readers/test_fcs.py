"""Cytometry's files."""

from pathlib import Path

import flowio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag
from support import ROOT, blobs, read
from support.fcs_files import save_fcs, spillover_text

from ecsago_islands.cli import main
from ecsago_islands.config import Config
from ecsago_islands.readers.inputs import read_table
from ecsago_islands.results.result_file import read_summary
from ecsago_islands.utils.errors import InputError

CHANNELS = ["Time", "FSC-A", "FL1-A:CD3", "FL2-A:CD19", "FL3-A"]
EVENTS = np.arange(20).reshape(4, 5) * 13
SPILLOVER = np.array([[1, 0.3, 0.1], [0.05, 1, 0.2], [0, 0.4, 1]])
TYPES = ["f4", "f8", "u2", "u4", "u2 u4 u1 u2 u2"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table_of(channels=CHANNELS, events=EVENTS, settings=None, **keywords):
    return read_table(save_fcs("a.fcs", events, channels, **keywords), Config(**settings or {}))


@given(
    st.sampled_from(["2.0", "3.0", "3.1"]),
    st.sampled_from("<>"),
    st.sampled_from(TYPES),
    st.sampled_from([{}, {"P3E": "4,0", "P4E": "3,0.1"}, {"P4G": 2.5, "TIMESTEP": 0.01}]),
    st.sampled_from([100, 128, 1024]),
    st.integers(0, 3),
)
def test_any_rows_are_as_flowio_reads_them(version, order, types, scaling, top, start):
    types = [order + code for code in (types.split() * 5)[:5]]
    scaling = {} if "P3E" in scaling and "f" in types[0] else scaling  # FlowIO takes those as log
    path = save_fcs("a.fcs", EVENTS, CHANNELS, types, version, P5R=top, **scaling)
    values = read_table(path, Config(columns="Time,FSC-A,CD3,CD19,FL3-A")).values
    np.testing.assert_allclose(values[start:], flowio.FlowData(path).as_array()[start:], 1e-6)


def test_a_file_that_flowio_wrote_is_read_under_any_name():
    with Path("a.001").open("wb") as file:
        flowio.create_fcs(file, [1.5, 2, 3, 4], ["FL1", "FL2"], ["NK1/1", ""])
    table = read_table(Path("a.001"), Config())
    assert (table.schema.names, table.values[:].tolist()) == (("NK1/1", "FL2"), [[1.5, 2], [3, 4]])


def test_columns_answer_to_markers_and_channels():
    table = table_of(settings={"columns": "FL2-A,CD3,FSC-A", "id_column": "Time"})
    assert table.schema.names == ("CD19", "CD3", "FSC-A")
    assert (table.values[1:2].tolist(), table.ids(1, 3).tolist()) == (
        [[104, 91, 78]],
        ["65", "130"],
    )
    table = table_of(settings={"exclude": "FL1-A", "describe": "FL2-A"})
    assert (table.schema.names, table.described(0, 1).tolist()) == (("FL3-A",), ["39"])
    twice = table_of(["FL1-A:CD3", "FL1-H:CD3", "FL2-A: "], EVENTS[:, :3])
    assert twice.schema.names == ("CD3 (FL1-A)", "CD3 (FL1-H)", "FL2-A")


def test_time_and_scatter_are_left_out_with_a_notice(caplog):
    spare = ["TIME", "HDR-T", "FSC-H", "SSC-B-A", "FS Lin", "SS00-A", "VSSC-A", "Event_length"]
    kept = ["SSEA4", "CFSE-A", "Fixable-A", "Timer-A"]
    with caplog.at_level("INFO"):
        assert list(table_of(spare + kept, np.ones((2, 12))).schema.names) == kept
    assert "left out time and scatter: column 'TIME'" in caplog.text


@pytest.mark.parametrize(
    ("events", "settings", "hinted"),
    [
        (EVENTS, {}, True),
        (EVENTS, {"arcsinh": 150}, False),
        (EVENTS / [1, 1, 50, 50, 50], {}, False),
    ],
)
def test_raw_values_get_a_hint(caplog, events, settings, hinted):
    table_of(events=events, settings=settings)
    assert ("--arcsinh" in caplog.text) == hinted


@pytest.mark.parametrize("keyword", ["SPILL", "SPILLOVER"])
@pytest.mark.parametrize("names", [["FL3-A", "FL1-A", "FL2-A"], [5, 3, 4]])
def test_compensation_uses_channels_that_are_not_chosen(keyword, names):
    events = EVENTS.astype(float)
    events[:, [4, 2, 3]] = events[:, [4, 2, 3]] @ SPILLOVER
    settings = {"compensate": True, "columns": "CD3,FSC-A"}
    table = table_of(CHANNELS, events, settings, **{keyword: spillover_text(names, SPILLOVER)})
    np.testing.assert_allclose(table.values[:], EVENTS[:, [2, 1]], 1e-5)


@pytest.mark.parametrize(
    ("keywords", "text"),
    [
        ({"TOT": 5}, "declares 5 events, but has room for 4"),
        ({"TOT": 3}, "declares 3 events, but has room for 4"),
        ({"TOT": 10**15}, "the limit is"),
        ({"TOT": None}, "lacks the FCS keyword 'tot'"),
        ({"events": []}, "empty"),
        ({"PAR": 6}, "declares 6 channels, but names 5"),
        ({"BEGINDATA": 4000}, "start at byte 4096 or 4000"),
        ({"MODE": "U"}, "histograms"),
        ({"DATATYPE": "A"}, "type 'A'"),
        ({"BYTEORD": "3,4,1,2"}, "byte order '3,4,1,2'"),
        ({"version": "3.9"}, "export it as FCS 3.1"),
        ({}, "a.fcs has none"),
        ({"SPILL": "2,FL1-A,FL2-A,1,0,0"}, "matrix of a.fcs is cut short"),
        ({"COMP": "2,1,0,0,1"}, "which 2 of the 5 channels"),
        ({"COMP": "3,0,-0.1,0,-40,0,-0.6,0,-36,0"}, "subtracted already"),
        ({"SPILL": "2,FL1-A,FL9-A,1,0,0,1"}, "lacks channel 'FL9-A'"),
        ({"SPILL": "2,FL1-A,FL2-A,1,1,1,1"}, "no inverse"),
        ({"SPILL": "2,FL1-A,FL2-A,1,nan,0,1"}, "no inverse"),
    ],
)
def test_mismatched_keywords_are_refused(keywords, text):
    with pytest.raises(InputError, match=text):
        table_of(settings={"compensate": "events" not in keywords}, **keywords)


def test_common_quirks_pass(caplog):
    assert table_of(ENDDATA=4096 + 80).values[:].tolist() == EVENTS[:, 2:].tolist()
    assert table_of(NEXTDATA=9000).shape == (4, 3)
    assert "only the first is read" in caplog.text


@given(st.sampled_from(["2.0", "3.1"]), st.one_of(st.integers(0, 600), st.integers(4090, 4175)))
def test_a_truncated_file_is_refused(version, size):
    path = save_fcs("a.fcs", EVENTS, CHANNELS, version=version)
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(InputError, match=r"a\.fcs"):
        read_table(path, Config())


@settings(max_examples=300)
@given(st.integers(0, 520), st.sampled_from(b"019-|,. ^\0\xff"), st.sampled_from(["<f4", ">u2"]))
def test_a_damaged_byte_gives_a_table_or_one_line(place, byte, types):
    path = save_fcs("a.fcs", EVENTS, CHANNELS, types, SPILL="2,FL1-A,FL2-A,1,0.1,0,1")
    damaged = bytearray(path.read_bytes())
    damaged[place] = byte
    path.write_bytes(damaged)
    try:
        assert len(read_table(path, Config(compensate=True)).values[:]) == 4
    except InputError as error:
        assert "\n" not in str(error)


def test_predict_repeats_compensation_with_each_files_own_matrix(capsys):
    X, y = blobs((60, 40, 20), columns=3)
    dyes = 150 * np.sinh(1 + (X + 20 * (y[:, None] == [0, 1, 2]) - 20 * y[:, None]) / 8)
    for name, matrix in (("a.fcs", SPILLOVER), ("b.fcs", np.eye(3)[[1, 2, 0]] + 0.1)):
        text = spillover_text(["FL1-A", "FL2-A", "FL3-A"], matrix)
        save_fcs(name, dyes @ matrix, CHANNELS[2:], SPILLOVER=text)
    assert main(["a.fcs", "--compensate", "--arcsinh=150", "--seed=0", "--backend=cpu"]) == 0
    assert main(["predict", "a.clusters.h5", "a.fcs", "b.fcs", "-o", "labels.h5"]) == 0
    assert read("labels.h5", "labels").tolist() == 2 * y.tolist()

    np.save("c.npy", dyes)
    for name, text in ((save_fcs("c.fcs", dyes, CHANNELS[2:]), "has none"), ("c.npy", "no FCS")):
        assert main(["predict", "a.clusters.h5", str(name)]) == 2
        assert text in capsys.readouterr().err


@pytest.mark.parametrize(
    ("types", "keywords", "expected"),
    [
        ("<f4", {"P1E": "4,1"}, 512),
        ("<f8", {"P1E": "4,1", "P1G": 2}, 256),
        ("<u2", {"P1E": "4,1", "P1G": 10}, 100),
        ("<u2", {"P1G": 8}, 64),
        ("<u2", {"P1S": "", "P1E": None, "p1e": "4,0", "SRC": "", "COM": "a|b"}, 100),
        ("<f4", {"version": "3.2", "MODE": None, "DATATYPE": "I", "P1DATATYPE": "F"}, 512),
        ("<f4", {"BEGINDATA": None, "ENDDATA": None}, 512),
    ],
)
def test_only_integers_are_logarithmic_and_only_linear_channels_have_gain(
    types, keywords, expected
):
    table = table_of(["FL1"], [[512]], types=types, **keywords)
    assert (table.schema.names, table.values[:].item()) == (("FL1",), pytest.approx(expected))


@given(st.lists(st.sampled_from(["", "CD3", "a|b", "$5", "TCRδ", "x||"]), min_size=3, max_size=3))
def test_any_marker_leaves_the_next_keyword_alone(markers):
    keywords = {f"P{n}S": marker and f"{n}{marker}" for n, marker in enumerate(markers, 1)}
    table = table_of(["A", "B", "C"], [[1, 2, 3]], **keywords)
    names = tuple(keywords[f"P{n}S"] or channel for n, channel in enumerate("ABC", 1))
    assert table.schema.names == names


@pytest.mark.parametrize(("order", "stated"), [("little", "1,2,3,4"), ("big", "4,3,2,1")])
def test_integers_of_24_bits(order, stated):
    values = [[1, 70_000], [2**24 - 1, 256]]
    stored = [[byte for value in event for byte in value.to_bytes(3, order)] for event in values]
    wide = {f"P{n}{key}": x for n in (1, 2) for key, x in (("B", 24), ("R", 2**24))}
    wide |= {f"P{n}N": None for n in range(3, 7)} | {"PAR": 2, "BYTEORD": stated}
    assert table_of(list("ABCDEF"), stored, types="<u1", **wide).values[:].tolist() == values


@pytest.mark.parametrize(
    "text",
    [
        spillover_text(["FL1-A", "FL2-A", "FL3-A"], SPILLOVER),
        ",".join(map(str, [3, *SPILLOVER.flat])),
        ",".join(map(str, [3, *(100 * SPILLOVER).flat])),
        ",".join(map(str, [3, *np.linalg.inv(SPILLOVER).flat])),
        ",".join(map(str, [5, *block_diag(np.eye(2), SPILLOVER).flat])),
    ],
)
def test_comp_in_each_of_its_forms(text):
    events = np.c_[EVENTS[:, :2], EVENTS[:, 2:] @ SPILLOVER]
    table = table_of(CHANNELS, events, {"compensate": True}, COMP=text)
    np.testing.assert_allclose(table.values[:], EVENTS[:, 2:], 1e-5)


def test_counters_are_left_out_in_every_file(caplog):
    rng, named = (
        np.random.default_rng(0),
        "HDR-CE,HDR-SE,HDR-V,Event #,File Number,SampleID,beadDist",
    )
    counters = np.c_[np.arange(300) * 3, np.arange(300) % 150, rng.permutation(300)]
    events = np.c_[np.sort(rng.integers(200, size=300)), rng.random((300, 8)), counters]
    channels = ["FL1:CD3", "FL2:CD4", *named.split(","), "gaps", "restarts", "shuffled"]
    paths = [save_fcs(f"{rows}.fcs", events[:rows], channels) for rows in (3, 300)]
    assert read_table(paths, Config()).schema.names == ("CD3", "CD4")
    assert read_table(paths, Config(columns="CD3,gaps")).schema.names == ("CD3", "gaps")


def test_named_channels_match_whatever_their_markers(capsys):
    X, y = blobs((60, 40, 20))
    X[:, 1] *= -1
    save_fcs("a.fcs", X[:70], ["FL1:CD3", "FL2:CD56"])
    save_fcs("b.fcs", X[70:, ::-1], ["FL2:CD3", "FL1:NCAM"])
    assert main(["a.fcs", "b.fcs"]) == 2
    assert "by marker or by channel" in capsys.readouterr().err
    assert main(["a.fcs", "b.fcs", "--columns=FL1,FL2", "--seed=0", "--backend=cpu"]) == 0
    assert main(["predict", "a.clusters.h5", "a.fcs", "b.fcs", "-o", "labels.h5"]) == 0
    assert capsys.readouterr().err.count("other markers") == 2
    assert read("a.clusters.h5", "labels").tolist() == read("labels.h5", "labels").tolist() == [*y]


@pytest.mark.parametrize(
    ("types", "keywords", "warned"),
    [
        ("<f4", {"P1E": "4,1"}, True),
        ("<u2", {"P1E": "4,1", "P1G": 2}, True),
        ("<u2", {"SRC": "", "P1G": 2}, True),
        ("<u2", {"P1E": "4,1", "P2G": 2}, False),
    ],
)
def test_an_older_result_is_warned_of_values_that_it_read_otherwise(
    types, keywords, warned, capsys
):
    for version in (3, 4):
        path = ROOT / f"tests/formats/result-{version}.h5"
        names = read_summary(path).schema.labels
        save_fcs("a.fcs", np.ones((2, len(names))), [f"x:{n}" for n in names], types, **keywords)
        assert main(["predict", str(path), "a.fcs", "--overwrite"]) == 0
        assert ("older release" in capsys.readouterr().err) == (warned and version == 3)
