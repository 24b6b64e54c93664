"""Text tables, as people save them."""

import bz2
import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from ecsago_islands.config import Config
from ecsago_islands.readers.inputs import read_table
from ecsago_islands.readers.text import source
from ecsago_islands.utils.errors import InputError

VALUES = [[1.5, -2], [3, 4e3], [5, 6]]


@pytest.fixture
def read(tmp_path, caplog):
    caplog.set_level("INFO")

    def read(text, **settings):
        path = tmp_path / "table.CSV"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, Config(**settings))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,-2\n3,4e3\n5,6\n",
        "\ufeffa,b\r\n1.5,-2\r\n\r\n  \r\n3,4e3\r\n5,6\r\n",
        "a,b\r1.5,-2\r3,4e3\r5,6",
        "a, b\n1.5, -2\n3, 4e3\n5, 6\n",
        "a|b|\n1.5|-2|\n3|4e3|\n5|6|\n",
        "a,b\n1.5,-2,\n3,4e3,\n5,6,\n",
        "  a    b\n 1.5 \t -2\n   3  4e3 \n   5    6\n",
        "# a b\n1.5 -2\n3 4e3\n# a remark, halfway\n5 6\n",
        "a b\n1,5 -2\n3 4000\n5 6\n",
        "sep=;\na;b\n1,5;-2\n3;4.000\n5;6\n",
        "a;b\n1,50 €;\u22122,0\n3;4\u00a0000,0\n500 %;6\n",
        'a,b\n"1,5",-2\n3,4000\n5,6\n',
        'a,b\n$1.50,(2)\n3,"4,000"\n5,6\n',
        'id,a,b\n"x,\n""y""",1.5,-2\nz,3,4e3\n5" disk,5,6\n',
        "id,a,b\n#1,1.5,-2\n#2,3,4e3\n#3,5,6\n",
        "id,kind,a,b\nItem 1,x,1.5,-2\nItem 2,y,3,4e3\nItem 3,z,5,6\n",
        ",a,b\n0,1.5,-2\n1,3,4e3\n2,5,6\n",
        '"a" "b"\n"1" 1.5 -2\n"2" 3 4e3\n"3" 5 6\n',
        "Survey, final\n\na,b\n1.5,-2\n3,4e3\n5,6\n",
        "Survey 2024,\nYear,2024\n,\na,b\n1.5,-2\n3,4e3\n5,6\n,\nSource: the shop,\n",
        "id,a,b\n,-,-\nx,1.5,-2\ny,3,4e3\nz,5,6\n",
        "a,b\n[m],[m]\n1.5,-2\n3,4e3\n5,6\n",
        "id,a,b,none\nx,1.5,-2,\ny,3,4e3,\nz,5,6,\nTotal,9.5,4004,\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    table = read(text)
    assert (table.values.tolist(), table.schema.names) == (VALUES, ("a", "b"))


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n3,4e3\n5,6",
        "1,5;-2\n3;4000\n5;6",
        "x,1.5,-2\nz,3,4e3\nw,5,6\n",
        "x;p;q;1,5;-2\nz;p;q;3,0;4000\nw;p;q;5,0;6\n",
        "My survey\n1.5\t-2\n3\t4e3\n5\t6\n",
    ],
)
def test_a_first_line_of_numbers_is_a_row(read, text):
    table = read(text)
    assert (table.values.tolist(), table.schema.names) == (VALUES, ())


@pytest.mark.parametrize("names", [("0", "1"), ("2019", "2020")])
def test_a_header_may_count(read, names):
    assert read(",".join(names) + "\n1.5,-2\n3,4e3\n5,6").schema.names == names


@settings(max_examples=100)
@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2, min_side=2), elements=st.floats(-1e9, 1e9)),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), ("  ", "."), ("|", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from([None, [], ["Données 2024"]]),
    st.sampled_from([bytes, gzip.compress, bz2.compress]),
)
def test_any_matrix_survives_any_dialect(read, values, marks, encoding, newline, title, pack):
    delimiter, decimal = marks
    names = () if title is None else tuple(f"größe€{i}" for i in range(values.shape[1]))
    rows = [[f"{value:.17e}".replace(".", decimal) for value in row] for row in values]
    lines = [*(title or ()), *map(delimiter.join, [names] * bool(names) + rows)]
    table = read(pack(newline.join(lines).encode(encoding)))
    assert np.array_equal(table.values, values)
    assert table.schema.names == names


@settings(max_examples=300)
@given(st.text('01,.;- \t\n\n\n"#ae', max_size=60) | st.binary(max_size=60))
def test_any_bytes_are_a_table_or_get_one_line(read, text):
    try:
        assert read(text).values.size
    except InputError as error:
        assert "\n" not in str(error)
        assert "damaged" not in str(error) or isinstance(text, bytes)


@pytest.mark.parametrize(
    ("text", "flag", "setting", "values"),
    [
        ("a;b\n1,234;2\n3;4", "--decimal", {"decimal": ","}, [[1.234, 2], [3, 4]]),
        ("a;b\n1,234;2\n3;4", "--decimal", {"decimal": "."}, [[1234, 2], [3, 4]]),
        ("a\n1,5\n2,25", "--decimal", {"decimal": ","}, [[1.5], [2.25]]),
        ("0,1\n7,3\n4,2", "--header", {"header": "no"}, [[0, 1], [7, 3], [4, 2]]),
        ("400,450,500\n1,.5,2", "--header", {"header": "yes"}, [[1, 0.5, 2]]),
        ("Survey,final\na,b\n1,3", "--skip-rows", {"skip_rows": 1}, [[1, 3]]),
    ],
)
def test_the_flag_that_a_doubt_names_settles_it(read, text, flag, setting, values):
    with pytest.raises(InputError, match=flag):
        read(text)
    assert read(text, **setting).values.tolist() == values


def test_a_given_delimiter_and_encoding(read):
    table = read("ж:b\n1:3".encode("koi8-r"), delimiter=":", encoding="koi8-r")
    assert table.schema.names == ("ж", "b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        pytest.param("\n" * 10**6, "empty", id="blank lines"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n\n3\n4,5\n", "line 4 has 1 cells, not 2"),
        ("a,b\n1,2,3\n4,5\n6,7\n", "line 2 has 3 cells"),
        ("1.5\n4.5,5\n6,7\n", "line 1"),
        ("id,a,b\nx,1,2\ny,3,4\nz", "cut short"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 1"),
        ("a,b\n7,5,2\n3,5,4\n", "line 1"),
        ('a,b\n1,2\n3,"4\n5,6\n7,8\n', "line 3"),
        ("a,b\nx,y\n", "no numeric column"),
        ("a;b\n1,5;2.5\n", "'2.5' on line 2 .* decimal point"),
        ("#DIV/0!,2\n3,4\n", "line 1 .* '#DIV/0!' among numbers"),
        (b"\x80\x04\x95\x00", "pickled"),
        (gzip.compress(b"a,b\n" + b"1,2\n" * 99, mtime=0)[:-9], "cut short"),
        ("%%MatrixMarket matrix coordinate real\n2 2 1\n1 1 5\n", "sparse"),
    ],
)
def test_a_broken_table_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_missing_cells_keep_their_rows(read):
    table = read("a,b\n1,\n,\nNA,2\n - ,inf\n3,4")
    assert np.isfinite(table.values).sum(axis=1).tolist() == [1, 0, 1, 0, 2]


def test_a_stray_word_is_reported_with_its_line(read, caplog, monkeypatch):
    monkeypatch.setattr(source, "CHUNK", 200)
    rows = [f'"two\nlines",{i}.5,{"" if i < 50 else i}\n\n' for i in range(100)]
    rows[90] = "x,oops,1\n"
    text = "Title\nid,a,late\n" + "".join(rows)
    table = read(text, id_column="id")
    assert table.schema.names == ("a", "late")
    assert np.flatnonzero(np.isnan(table.values[:, 0])).tolist() == [90]
    assert set(table.ids(0, 100)) == {"two\nlines", "x"}
    assert "'oops' on line 273" in caplog.text
    with pytest.raises(InputError, match=r"'oops' on line 273 .* column 'a'"):
        read(text, missing="error")


def test_columns_are_chosen_by_name_or_by_place(read, caplog):
    text = 'id,"a,b",c,c,kind,y\n007,1,2,3,x,4\n010,5,6,7,z,8\n'
    table = read(text, id_column="id", truth="y", exclude="c")
    assert table.schema.names == ("a,b", "c.1")
    assert (table.ids(0, 2).tolist(), table.truth(1, 2).tolist()) == (["007", "010"], ["8"])
    assert "column 'kind'" in caplog.text
    assert read(text, columns=["y,c", "a,b"]).values.tolist() == [[4, 2, 1], [8, 6, 5]]
    assert read("1.5,2,3\n4,5,6", exclude=[1]).values.tolist() == [[1.5, 3], [4, 6]]
    for setting, message in (("kind", "holds text"), ("knid", "nearest is 'kind'")):
        with pytest.raises(InputError, match=message):
            read(text, columns=setting)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"1," * 100_000 + b"1\n", "100,001 columns"),
        (lambda: gzip.compress(b"1" * (1 << 25), 1), "line 1 .* limit"),
        (
            lambda: gzip.compress(b"a,b\n" + b"1.000000000000,2.00000000000000\n" * (1 << 19)),
            "unpacks",
        ),
    ],
    ids=["columns", "line", "expansion"],
)
def test_limits(read, make, message, monkeypatch):
    monkeypatch.setattr("ecsago_islands.utils.limits.MOST_EXPANSION", 300)
    monkeypatch.setattr("ecsago_islands.utils.limits.ANY_EXPANSION_BYTES", 1 << 20)
    with pytest.raises(InputError, match=message):
        read(make())


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", ""])
@pytest.mark.parametrize("above", [0, 1, 20, 47, 48, 49, 90])
def test_the_limit_of_a_line_is_exact_wherever_a_chunk_ends(read, above, end, monkeypatch):
    monkeypatch.setattr("ecsago_islands.readers.text.source.CHUNK", 200)
    monkeypatch.setattr("ecsago_islands.readers.text.chunks.MOST_LINE", 200)
    top = "a,b\n" + "1,2\n" * above
    assert len(read(top + "3,4.".ljust(200, "0") + end).values) == above + 1
    with pytest.raises(InputError, match=f"line {above + 2} .* limit of 200"):
        read(top + "3,4.".ljust(201, "0") + end)
