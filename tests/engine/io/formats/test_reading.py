import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import eigenstream as es
from eigenstream import EigenstreamError
from eigenstream.data.read_context import ReadContext
from eigenstream.data.selection import select_to_accumulate
from eigenstream.data.tables import ResultTable
from eigenstream.io.formats import JSON, npy_tables, sniff
from eigenstream.io.formats.csv import writing
from eigenstream.io.formats.json import json_tables, records
from eigenstream.moments.accumulator import moments_of
from eigenstream.options import ReadOptions
from tests.answers import npy

VALUES = [[1.5, 20], [-0.25, 3e-7], [4, 5]]
CLEAN = "a,b,kind\n1.5,20,p\n-0.25,3e-7,q\n4,5,r\n"


def read(data, **options):
    data = data.encode() if isinstance(data, str) else data
    table = sniff(data).read(data, ReadContext(ReadOptions(**options), max_columns=50))
    selection = select_to_accumulate(table, ReadOptions(**options), None)
    rows = selection.rows(table, ReadOptions())
    moments_of(selection.schema, [rows])
    return selection.schema.columns, rows.values.tolist(), selection.label_cells(table, None)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        *(CLEAN.encode(encoding) for encoding in ("utf-16", "utf-8-sig")),
        ("Größe – 2026\n" + CLEAN).encode("cp1252"),
        '{"a":1.5,"b":20,"kind":"p"}\r\n\r\n{"kind":"q","b":3e-7,"a":-0.25}\r\n{"a":4,"b":5,"kind":"r"}'.encode(
            "utf-16"
        ),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ", "   ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",\n", "\n,,\n", "\n \n")),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace("1.5", '"1,5"').replace("-0.25", '"-0,25"'),
        "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
        "\ufeff" + CLEAN,
        "\n\n" + CLEAN,
        "Survey of 2026\n\n" + CLEAN,
        "Survey,,\nExported,2027-01-02,\n,,\n" + CLEAN,
        "Survey, second round\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# units: m\n# by: lab\n" + CLEAN + "# end\n",
        "# " + CLEAN,
        '[{"a":1.5,"b":20,"kind":"p"},{"kind":"q","b":3e-7,"a":-0.25},{"a":4,"b":5,"kind":"r"}]',
        '{"rows":[[1.5,20,"p"],[-0.25,3e-7,"q"],[4,5,"r"]],"columns":["a","b","kind"]}',
    ],
)
def test_a_table_as_people_save_it(text):
    assert read(text) == (("a", "b"), VALUES, {"kind": ["p", "q", "r"]})


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(VALUES),
        json.dumps({"rows": VALUES}, indent=2),
        "\ufeff " + json.dumps(VALUES),
        "1.5,20\n-.25,3E-7\n+4,5.\n",
        "  1.5e+00   2.0e+01\n -2.5e-01   3.0e-07\n  4.0e+00   5.0e+00\n",
        npy(np.array(VALUES)),
        npy(np.asfortranarray(VALUES, ">f8")),
    ],
)
def test_unnamed_rows(data):
    assert read(data) == (("x0", "x1"), VALUES, {})


@pytest.mark.parametrize(
    ("data", "columns", "values"),
    [
        ("[1, 2]", ("x0", "x1"), [[1, 2]]),
        ('{"rows": 1, "columns": 2}', ("rows", "columns"), [[1, 2]]),
        ('{"columns": ["m [g]"], "rows": [[1], [2]]}', ("m [g]",), [[1], [2]]),
        ("[[100000000000000000000]]", ("x0",), [[1e20]]),
        ('[{"a": 1, "note": "NaN \\": ["}]', ("a",), [[1]]),
        ("k,a\np,1\nq,3\ntotal,9\n", ("a",), [[1], [3], [9]]),
        ('"a" "b"\n"1" 1.5 2\n"2" 3 4\n', ("a", "b"), [[1.5, 2], [3, 4]]),
        ("a\tb\nOhio\t1.5\t2\nUtah\t3\t4\n", ("a", "b"), [[1.5, 2], [3, 4]]),
        ("größe,€\n1,2\n".encode("cp1252"), ("größe", "€"), [[1, 2]]),
        ("[1, 2]\n[3, 4]\n", ("x0", "x1"), [[1, 2], [3, 4]]),
        ('{"n": 7, "v": [1, 2]}\n{"n": 8, "v": [3, 4]}', ("x0", "x1"), [[1, 2], [3, 4]]),
        ("y\n1\n2\n", ("y",), [[1], [2]]),
        ("1,2,3\n4,5,7\n", ("x0", "x1", "x2"), [[1, 2, 3], [4, 5, 7]]),
        (",0,1\n0,.5,.7\n1,.2,.1\n", ("0", "1"), [[0.5, 0.7], [0.2, 0.1]]),
        ("run,400,402\n1,.5,.7\n", ("run", "400", "402"), [[1, 0.5, 0.7]]),
        ("ID,Unnamed: 0,Run_Id,Timestamp,Na\n1,2,3,4,5\n", ("Na",), [[5]]),
        ("#f00,1,2\n#0f0,3,4\n", ("x1", "x2"), [[1, 2], [3, 4]]),
        ('a,note\n1,"two\nlines"\n2,5" disk\n', ("a",), [[1], [2]]),
    ],
)
def test_tables_that_could_mislead(data, columns, values):
    assert read(data)[:2] == (columns, values)


@pytest.mark.parametrize(
    ("text", "decimal", "values"),
    [
        ('a,b\n1,"1,234"\n2,"5,678.5"\n', "point", [[1, 1234], [2, 5678.5]]),
        ('a,b\n1,"1,234"\n', "comma", [[1, 1.234]]),
        ("a;b\n1.234,5;2\n", "comma", [[1234.5, 2]]),
        ("y\n1,5\n2,5\n", "comma", [[1.5], [2.5]]),
    ],
)
def test_a_doubtful_comma_is_settled_by_the_option_that_the_error_names(text, decimal, values):
    with pytest.raises(EigenstreamError, match="decimal="):
        read(text)
    assert read(text, decimal=decimal)[1] == values


def test_labels_keep_their_spelling():
    assert read("id,a\n007,1\n12345678901234567890,2\n")[2] == {
        "id": ["007", "12345678901234567890"]
    }
    assert read('[{"id": 9007199254740993, "a": 1}]')[2] == {"id": [9007199254740993]}


@pytest.mark.parametrize(
    ("data", "code", "row", "column"),
    [
        ("[[1,2],[3]]", "ragged_rows", 2, None),
        ("[[1,2],[3],[4,5,6]]", "ragged_rows", 2, None),
        ("[[1,2],[3,[4]]]", "not_a_number", 2, "x1"),
        ("[[1,2],[[],[3,4]]]", "not_a_number", 2, "x0"),
        ("[[1,2],3,4]", "not_a_row", 2, None),
        ("[1,[2]]", "not_a_number", 1, "x1"),
        ("[[1,true]]", "not_a_number", 1, "x1"),
        ('[[1,"2"]]', "not_a_number", 1, "x1"),
        ("[[1,2],[3,null]]", "missing_value", 2, "x1"),
        ("[[1,2],[-Infinity,4]]", "value_out_of_range", 2, "x0"),
        ("[[1,2],[1e999,4]]", "value_out_of_range", 2, None),
        ('[{"a":1,"b":2},{"a":1}]', "missing_value", 2, "b"),
        ('[{"a":1},{"a":1,"c":2}]', "missing_value", 1, "c"),
        ('{"a":1,"a":2}', "duplicate_column", None, "a"),
        ('{"columns":["a"],"rows":[[1,2]]}', "ragged_rows", 1, None),
        ('{"rows":[[1]],"weights":[2]}', "unexpected_key", None, None),
        ("[[1,2],[3,4", "unreadable_json", None, None),
        ("[1,2]\n[3,4", "unreadable_json", 2, None),
        pytest.param("[" * 100_000, "unreadable_json", None, None, id="deep"),
        pytest.param("[" * 200 + "]" * 200, "too_deep", 1, None, id="deep cell"),
        ("k,a,b\np,1,2\nq,3,4\nTotal,4,6\n", "summary_row", 3, None),
        ("[[]]", "no_columns", None, None),
        (json.dumps([0] * 51), "too_many_columns", None, None),
        (",".join(["1"] * 51), "too_many_columns", None, None),
        ("a,b\n1,2\n3\n", "ragged_rows", 2, None),
        ("a,b\n1,2\n3,4,5\n", "ragged_rows", 2, None),
        ("a,b\n1,2,3\n4,5,6\n", "ragged_rows", None, None),
        ("1,2\n3,4,5\n6,7,8\n", "ragged_rows", 1, None),
        ("p,2\nq,4,5\nr,7,8\n", "ragged_rows", 1, None),
        ("a,b,c\np,,\nq,4,5\n", "missing_value", 1, "b"),
        ("a,b,c\nm,kg,s\n1,4,5\n", "ambiguous_header", None, None),
        ("y\n1,5\n2,5\n", "ragged_rows", None, None),
        ("a,mass\n1,2\n3,12..3\n", "not_a_number", 2, "mass"),
        ("a,b\n1,2\n3,NA\n", "missing_value", 2, "b"),
        ("a,b\n1,\n3,\n", "missing_value", 1, "b"),
        ('a,b\n1,"1,234"\n2,"5,678"\n', "not_a_number", 1, "b"),
        ("a,b\n1,$5\n2,$6\n", "not_a_number", 1, "b"),
        ("a,a\n1,2\n", "duplicate_column", None, "a"),
        ("1.5,oops\n2.5,3\n", "ambiguous_header", None, None),
        ("name,400,402\np,.5,.7\n", "ambiguous_header", None, None),
        ("2019,2020,2021\n5,3,8\n", "ambiguous_header", None, None),
        ('a,b\n1,"x\n2,y\n', "unreadable_csv", None, None),
        (npy(np.ones((3, 2)))[:-1], "unreadable_npy", None, None),
        (npy(np.ones((3, 2))) * 2, "unreadable_npy", None, None),
        (npy(np.ones((3, 2)))[:20], "unreadable_npy", None, None),
        (npy_tables.header((10**12, 2), np.dtype("f8")), "unreadable_npy", None, None),
        (npy_tables.header((10**12, 0), np.dtype("f8")), "unreadable_npy", None, None),
        (npy(np.array([[{}]])), "not_real_numbers", None, None),
        (b"\x1f\x8b\x08", "unsupported_format", None, None),
        (" \n", "empty_input", None, None),
    ],
)
def test_bad_input_names_its_cause_and_place(data, code, row, column):
    with pytest.raises(EigenstreamError) as caught:
        read(data)
    assert (caught.value.code, caught.value.row, caught.value.column) == (code, row, column)


def test_a_bad_cell_far_below_the_first_lines():
    with pytest.raises(EigenstreamError, match='row 5001, column "b": "x" is not a number'):
        read("a,b\n" + "1.5,2\n" * 5000 + "3,x\n")


@given(arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e100, 1e100)))
def test_every_digit_survives_every_format(values):
    sheet = ResultTable(tuple(f"c{i}" for i in range(values.shape[1])), values)
    as_json = json_tables.write(sheet, {"columns": sheet.columns}, "rows")
    for data in (as_json, writing.write(sheet), npy_tables.write(sheet)):
        assert read(data)[1] == values.tolist()


PIECES = [
    *'[]{},;:"\n\r\t #.-|\\\0',
    "1",
    "2.5",
    "e",
    "a",
    "NaN",
    "null",
    '"rows"',
    '"columns"',
    "é",
]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=25), st.sampled_from([None, True, False]))
def test_any_text_gives_rows_or_a_clean_error(pieces, header):
    try:
        columns, values, _ = read("".join(pieces), header=header)
    except EigenstreamError:
        return
    assert all(len(row) == len(columns) for row in values)


def test_text_in_csv_output_stays_text():
    cells = ["=1+1", "@x", 'a,"b"\nc', -5, None]
    written = writing.write(ResultTable(("=cmd",), np.ones((5, 1)), {"note": cells}))
    rows = list(csv.reader(io.StringIO(written.decode())))
    assert rows[0] == ["note", "'=cmd"]
    assert [row[0] for row in rows[1:]] == ["'=1+1", "'@x", 'a,"b"\nc', "-5", ""]


@pytest.mark.parametrize(
    "odd",
    [
        '{"t": "12:30", "a": 3, "id": 9007199254740993}',
        '{"a": null, "id": 1, "t": "x"}',
        '{"a": "3", "id": 1, "t": "x"}',
        '{"a": true, "id": 1, "t": 5}',
        '{"a": 3, "id": 1}',
        '{"a": 3, "id": 1, "t": "x", "new": 1}',
        '{"a": 3, "a": 4, "id": 1, "t": "x"}',
    ],
)
def test_many_records_read_as_few_do(monkeypatch, odd):
    def outcome():
        try:
            table = JSON.read(
                f"[{','.join([usual] * 20 + [odd])}]".encode(), ReadContext(ReadOptions())
            )
        except EigenstreamError as error:
            return error.code
        return table.names, str(table.values), table.non_numeric, table.cells([1]), table.cells([2])

    usual = '{"a": 1.5, "id": 7, "t": "08:00"}'
    quickly = outcome()
    monkeypatch.setattr(records, "_FEWEST_RECORDS", 100)
    assert quickly == outcome()


def test_a_vector_column_is_not_mistaken_for_another_of_its_name(tmp_path):
    (path := tmp_path / "rows.csv").write_text('v,v\n7,"[1, 2]"\n9,"[3, 8]"\n')
    assert es.accumulate(path).mean.tolist() == [2, 5]
