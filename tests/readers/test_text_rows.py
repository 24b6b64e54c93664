"""A text table gives each of its rows, and each cell as it was written."""

import bz2
import csv
import gzip
import io
import lzma
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT

from ecsago_islands.config import Config
from ecsago_islands.readers.inputs import read_table
from ecsago_islands.readers.text import source
from ecsago_islands.utils.errors import InputError

NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", **settings):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, Config(**settings))

    return read


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(source, "CHUNK", 256)
    monkeypatch.setattr(source, "BLOCK", 64)


@settings(max_examples=80)
@given(
    st.sets(st.integers(0, 59) | st.sampled_from([0, 1, 58, 59]), max_size=30),
    st.integers(1, 4),
    st.booleans(),
    st.sampled_from(",;\t"),
    st.sampled_from(["", '""', "NA"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_empty_rows_keep_their_places(read, small_chunks, empty, width, header, mark, cell, end):
    values = np.arange(60.0 * width).reshape(60, width) + 0.25
    values[sorted(empty)] = NAN
    rows = [[cell if np.isnan(x) else str(x) for x in row] for row in values]
    text = "".join(mark.join(row) + end for row in [list("abcd"[:width])] * header + rows)
    np.testing.assert_array_equal(read(text).values, values)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (",,3.5\n1.5,2,3\n4,5,6.5\n", [NAN, NAN, 3.5]),
        ("r0,,\nr1,1.5,2\nr2,4,5\n", [NAN, NAN]),
        ("# made by hand\n,\n1.5,2\n4,5\n", [NAN, NAN]),
        ("a,b\n" + ",\n" * 500 + "1.5,2\n", [NAN, NAN]),
        ("Sales report,,\n,,\nr1,1.5,2\nr2,4,5\n", [1.5, 2]),
        ("Sales,,\nr1,1.5,2\nr2,4,5\n", [1.5, 2]),
    ],
)
def test_a_sparse_first_row_is_told_from_a_title(read, text, first):
    np.testing.assert_array_equal(read(text).values[0], first)


def test_a_footer_is_found_wherever_the_chunks_end(read, small_chunks):
    for rows in range(40, 70):
        assert read("id,a\n" + "item,1.25\n" * rows + ",\nTotal,99\n").shape == (rows, 1)


def test_a_word_in_one_column_is_reported_with_its_line(read, caplog):
    read('a\n1\n\n""\noops\n2\n3\n')
    assert "'oops' on line 5" in caplog.text


@settings(max_examples=100)
@given(
    st.lists(st.text('a ,;"\t\n\r#', max_size=6), min_size=1, max_size=40),
    st.sampled_from(",;\t "),
    st.sampled_from(["\n", "\r\n"]),
)
def test_quoted_cells_come_through_exactly(read, small_chunks, ids, delimiter, end):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([("a", "id"), *((i + 0.5, id_) for i, id_ in enumerate(ids))])
    table = read(text.getvalue(), id_column="id", delimiter=delimiter)
    assert table.ids(0, table.shape[0]).tolist() == ids


def test_the_words_of_a_long_text_are_no_columns(read):
    assert read("text,a\n" + "word " * 100_001 + ",1.5\nshort,2\n").values.tolist() == [[1.5], [2]]


def test_a_space_may_precede_a_quoted_cell(read):
    table = read('a, "id"\n1.5, "x, ""y"""\n2, "z"\n', id_column="id")
    assert table.ids(0, 2).tolist() == ['x, "y"', "z"]


@pytest.mark.parametrize(
    "text",
    [
        "a;b\n900;1\n1.137;2\n",
        "a\tb\n900\t1\n1.137\t2\n",
        "a\n900\n1.137\n",
        "a;b\n" + "900;1\n" * 200 + "1.137;2\n900;3\n",
        "a;b\n" + "900;1\n" * 200 + "1,137;2\n",
    ],
)
def test_an_ambiguous_mark_is_refused_however_late(read, small_chunks, text):
    with pytest.raises(InputError, match=r"137' on line .*--decimal"):
        read(text)
    assert {1137, 1.137} <= {x for mark in ".," for x in read(text, decimal=mark).values[:, 0]}


@pytest.mark.parametrize(
    ("text", "last", "notice"),
    [
        ("a,b\n900,1\n1.137,2\n", 1.137, False),
        ("a;b\n900;0.5\n1.137;2\n", 1.137, False),
        ("a;b\n1.234.567;1\n1.137;2\n", 1137, False),
        ("a;b\n" + "900;1\n" * 200 + "1,5;2\n", 1.5, False),
        ("a;b\n2.500;1\n1.137;2\n", 1.137, True),
    ],
)
def test_the_other_numbers_may_settle_the_mark(read, small_chunks, caplog, text, last, notice):
    assert read(text).values[-1, 0] == last
    assert ("--decimal" in caplog.text) == notice


def test_addresses_are_not_grouped_digits(read):
    assert read("ip\ta\n192.168.100.200\t5\n192.168.100.201\t6\n").schema.names == ("a",)


def test_booleans_are_read_in_every_chunk(read, small_chunks):
    flags = pd.array([True, False, None] * 50, "boolean")
    table = read(pd.DataFrame({"a": 0.5, "flag": flags}).to_csv(index=False))
    np.testing.assert_array_equal(table.values[:, 1], [1, 0, NAN] * 50)


@pytest.mark.parametrize("name", ["table.csv", "table.gz", "table.xz"])
@pytest.mark.parametrize(
    "pack",
    [bytes, gzip.compress, lzma.compress, lambda data: bz2.compress(data, 1)],
    ids=["plain", "gzip", "xz", "bzip2"],
)
def test_packing_is_found_from_the_contents(read, pack, name):
    assert read(pack(b"a") + pack(b",b\n1.5,2\n"), name).values.tolist() == [[1.5, 2]]


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_damaged_packing_is_refused(read, pack):
    packed = pack(b"".join(b"%d,2.5\n" % i for i in range(999)))
    for damaged in (packed[:-5], packed[:40] + bytes(20) + packed[60:]):
        with pytest.raises(InputError, match="cut short or damaged"):
            read(damaged)


@pytest.mark.parametrize("name", ["é", "m²", "°C ± ½", "1 € “x”"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-32", "utf-32-be"])
@pytest.mark.parametrize("rows", [0, 300])
def test_the_encoding_is_found_however_late_it_shows(
    read, small_chunks, caplog, name, encoding, rows
):
    text = "id,a\n" + "x,1.5\n" * rows + f"{name},2.5\n" * 30
    assert set(read(text.encode(encoding), id_column="id").ids(rows, rows + 30)) == {name}
    assert ("--encoding" in caplog.text) == (encoding not in ("utf-8", "utf-32"))


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("東京、", "shift_jis"), ("北京", "gbk"), ("Москва", "cp1251"), ("Łódź", "iso8859-2")],
)
@pytest.mark.parametrize("rows", [1, 300])
def test_another_encoding_gets_a_notice(read, small_chunks, caplog, name, encoding, rows):
    data = ("id,a\n" + "x,1.5\n" * rows + f"{name},2.5\n").encode(encoding)
    assert read(data, id_column="id", encoding=encoding).ids(rows, rows + 1) == [name]
    assert not caplog.text
    assert read(data).values[-1] == 2.5
    assert "Windows-1252" in caplog.text
    assert "--encoding" in caplog.text


def test_a_late_change_of_encoding_gets_a_notice(read, small_chunks, caplog):
    read(("id,a\né,1.5\n" + "x,1.5\n" * 99).encode() + "é,2\n".encode("cp1252"))
    assert "not valid utf_8; give --encoding" in caplog.text


@pytest.mark.parametrize("encoding", ["hex", "no-such"])
def test_an_unknown_encoding_is_refused(read, encoding):
    with pytest.raises(InputError, match="unknown"):
        read("1,2.5\n", encoding=encoding)


def test_the_text_libraries_load_only_for_text():
    script = "import sys, ecsago_islands.readers.inputs; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not {"xopen", "charset_normalizer"} & set(loaded)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("name", ["東京\u3000", "上不", "Москва", "😊", "€"])
@pytest.mark.parametrize("end", ["\n", "\r"])
def test_unicode_is_found_wherever_the_sample_ends(read, small_chunks, encoding, name, end):
    for length in range(30, 34):
        text = f"id,a{end}" + f"{name * length},1.5{end}" * 3
        assert read(text.encode(encoding), id_column="id").ids(2, 3) == [name * length]


def test_doubled_line_ends_add_no_rows(read, caplog):
    table = read("a\r\r\n1.5\r\r\n3\r\r\noops\r\r\n")
    np.testing.assert_array_equal(table.values[:, 0], [1.5, 3, NAN])
    assert "'oops' on line 7" in caplog.text


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_padding_titles_and_footers_suit_any_line_end(read, end):
    text = "Survey 2024 of the shops\n\n  a  b \n  \n 1.5  2 \n 3  4\nTotal 4.5 6\n"
    assert read(text.replace("\n", end)).values.tolist() == [[1.5, 2], [3, 4]]
