"""Where a table lies in its file: found, or asked for by an option that then gives the table."""

import io
import re

import numpy as np
import pandas as pd
import pytest

import eigenstream as es
from eigenstream.io.sources import text_files
from tests.answers import F4, F4_EIGENVALUES, F4_SCORES, close, correlated, two_pass

BODY = "1,1\n1,2\n4,4\n5,4\n"
LABELLED = "p,1,1\nq,1,2\nr,4,4\ns,5,4\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="a.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("a,b,site\n" + BODY.replace("\n", ',"Main St;58;Berlin"\n'), ("a", "b")),
        ("a,b,site\n" + BODY.replace("\n", ",Main St;58;Berlin\n"), ("a", "b")),
        (BODY.replace("\n", ',"Main St;58;Berlin"\n'), ("x0", "x1")),
        ("PAR1,PAR2\n" + BODY, ("PAR1", "PAR2")),
        ("BZh9,ARROW1\n" + BODY, ("BZh9", "ARROW1")),
        ("[Na],[K]\n" + BODY, ("[Na]", "[K]")),
        ("```csv\na,b\n" + BODY + "```\n", ("a", "b")),
        ("a,b,remarks\n" + BODY.replace("\n", ",\n"), ("a", "b")),
        ("time,a,b\n1,1,1\n2,1,2\n3,4,4\n4,5,4\n", ("a", "b")),
        ("Date,Time (s),a,b\n46000,0,1,1\n46000,.5,1,2\n46001,1,4,4\n46002,2,5,4\n", ("a", "b")),
        ("a,b\n" + BODY.replace("\n", ",\n"), ("a", "b")),
        ("a,b\n0,1,1\n1,1,2\n2,4,4\n3,5,4\n", ("a", "b")),
        (",,a,b\np,7,1,1\np,8,1,2\nq,7,4,4\nq,8,5,4\n", ("a", "b")),
        ("k,v\np,[1. 1.]\nq,[1.  2. ]\nr,[4. 4.]\ns,[5. 4.]\n", ("x0", "x1")),
        ("k,a,b\nTotal Energies,1,1\nMean Street,1,2\nr,4,4\nSummit,5,4\n", ("a", "b")),
        ('id,v\n1,"[1, 1]"\n2,"[1,2.0]"\n3,[4. 4.]\n4,"[5e0, 4]"\n', ("x0", "x1")),
    ],
)
def test_a_layout_that_needs_no_option(saved, text, columns):
    model = es.fit(path := saved(text))
    assert model.columns == columns
    close(model.explained_variance, F4_EIGENVALUES)
    close(model.project(path)[:, 0], F4_SCORES, 1e-6)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("name,2019,2020\n" + LABELLED, "header=true"),
        ("a,b\nm,kg\n" + BODY, "header_rows=2"),
        ("a,b\n\n[m],[kg]\n" + BODY, "header_rows=3"),
        ("k,a,b\nunit,m,kg\nfactor,1,1\ncode,A7,B2\n" + LABELLED, "header_rows=4"),
        ("| a | b |\n|---|---|\n|1|1|\n|1|2|\n|4|4|\n|5|4|\n", "header_rows=2"),
        ("a,b\n" + BODY + "Source: the lab\n", "max_rows=4"),
        ("a,b\n" + BODY + "Source: the lab,\n", "max_rows=4"),
        ("a,b\n" + BODY + "\nc,d\n7,8\n9,3\n", "skip_rows=0 and max_rows=4"),
        ("a,b\n" + BODY + "c,d\n7,8\n9,3\n", "max_rows=4"),
        ("a,b\n" + BODY + "\nc,d,e\n" + "7,8,9\n" * 9, "skip_rows=0 and max_rows=4"),
        ("k,a,b\n" + LABELLED + "\nk,c,d,e\n" + "t,7,8,9\n" * 9, "skip_rows=0 and max_rows=4"),
        ("k,a,b\n" + LABELLED + "Total,11,11\n", "max_rows=4"),
        ("k,a,b\n" + LABELLED + "Total,11,11\nSource: the lab,,\n", "max_rows=4"),
        ("k,a,b\n" + LABELLED + "Mean,2.75,2.75\nSD,2.06,1.5\n", "max_rows=4"),
        ("k,a,b\n" + LABELLED + "Total général (n=4),11,11\n", "max_rows=4"),
        (",Size,\nk,a,b\n" + LABELLED, "skip_rows=1"),
        ("k,Size,Size,Mass\n,a,b,a\n" + LABELLED.replace("\n", ",0\n"), "header_rows=2"),
        ("4 2\n" + LABELLED.replace(",", " "), "skip_rows=1"),
    ],
)
def test_the_option_that_an_error_names_gives_the_table(saved, text, advice):
    with pytest.raises(es.EigenstreamError, match=f"say {advice}") as refusal:
        es.fit(path := saved(text))
    assert "decimal" not in str(refusal.value)
    options = {n: v == "true" or int(v) for n, v in re.findall(r"(\w+)=(\w+)", advice)}
    model = es.fit(path, **options)
    close(model.explained_variance, F4_EIGENVALUES)
    scores = model.project(path, max_rows=options.get("max_rows"))
    close(scores[:, 0], F4_SCORES, 1e-6)


@pytest.mark.parametrize("rows", ["a,10,11,12\nb,20,19,25\nc,7,9,8\n", "a,10,11,12\nb,20,21,25\n"])
def test_years_above_whole_numbers_are_not_a_row(saved, rows):
    with pytest.raises(es.Invalid, match="header=true"):
        es.fit(path := saved("country,2018,2019,2020\n" + rows))
    assert es.fit(path, header=True).rows == rows.count("\n")


@pytest.mark.parametrize(
    ("rows", "code", "row"),
    [
        ("x,1,2,1\ny,3,5,1\nA Total,4,7,2\nz,2,9,1\nw,5,1,1\nv,5,1,1\n", "summary_row", 3),
        ("Total,6,16,3\nx,1,2,1\ny,3,5,1\nz,2,9,1\n", "summary_row", 1),
        ("x,1,2,1\ny,3,5,1\nz,2,9,1\nw,5,1,1\nv,5,1,1\nAll,16,18,5\n", "summary_row", 6),
        ("x,1,2,1\ny,3,5,1\nz,2,9,1\n\nn,2019,2020,2021\nv,5,1,1\n", "ambiguous_header", 4),
    ],
)
def test_rows_that_are_no_data_are_refused_wherever_they_stand(saved, rows, code, row):
    with pytest.raises(es.Invalid) as refusal:
        es.fit(saved("k,a,b,c\n" + rows))
    assert (refusal.value.code, refusal.value.row) == (code, row)


def test_doses_above_measurements_are_asked_about(saved):
    text = pd.DataFrame(correlated(9, 3).round(3) + 20).to_csv(header=["0.1", "1", "10"])
    with pytest.raises(es.Invalid, match="header=true"):
        es.fit(saved("drug" + text.replace("\n", "\ns")[:-1]))


def test_remembered_decimal_commas_never_make_thousands_of_points(saved):
    model = es.fit(saved("a;b\n1,5;2,5\n2,5;1\n4;3,5\n"), decimal="comma")
    with pytest.raises(es.Invalid, match="decimal=point"):
        model.project(saved("a;b\n1.512;2.250\n"))
    close(model.denoise(saved("a;b\n1.512,5;2,25\n")), [[1512.5, 2.25]], 1e-10)


@pytest.mark.parametrize("first", [[400, 402, 404, 406], [7157, 672, 1956, 5290]])
def test_an_axis_or_an_id_beside_transposed_samples_names_them(saved, first):
    decays = np.outer([1, 0.5, 0.25, 0.125], [1.1, 2.3, 3.2])
    text = pd.DataFrame(decays, pd.Index(first, name="k"), list("pqr")).to_csv()
    moments = es.accumulate(saved(text), transpose=True)
    assert (moments.columns, moments.rows) == (tuple(map(str, first)), 3)


def test_a_header_of_numbers_that_comes_again_is_not_a_row(saved):
    with pytest.raises(es.Invalid, match=r"row 3: this repeats the header.*max_rows=2"):
        es.fit(saved("400,402,404\n.1,.5,.2\n.3,.1,.7\n" * 2), header=True)


@pytest.mark.parametrize(("separator", "given"), [("~", "~"), ("\t", "tab"), (":", ":")])
def test_any_separator_can_be_named_and_is_remembered(saved, separator, given):
    model = es.fit(path := saved(f"a,b\n{BODY}".replace(",", separator)), separator=given)
    close(model.project(path)[:, 0], F4_SCORES, 1e-6)
    close(model.project(saved(f"a,b\n{BODY}", "b.csv"))[:, 0], F4_SCORES, 1e-6)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a,b\n100,100\n" + BODY, {"header_rows": 2}),
        ("7,7\n7,7\na,b\n" + BODY, {"skip_rows": 2}),
        ("7,7,7\n" + BODY, {"skip_rows": 1}),
        ("a;b\n1;1,0\n1;2\n4;4\n5;4\n", {"decimal": "comma"}),
        ("a,b\n" + BODY + "9,9\n", {"max_rows": 4}),
        ("k,p,q,r,s\na,1,1,4,5\nb,1,2,4,4\n", {"transpose": True}),
        ("1,1,4,5\n1,2,4,4\n", {"transpose": True}),
    ],
)
def test_what_a_model_remembers_never_costs_a_clean_file_its_rows(saved, tmp_path, text, options):
    es.fit(path := saved(text), **options).save(tmp_path / "m.zarr")
    model = es.load(tmp_path / "m.zarr")
    close(model.project(path)[:4, 0], F4_SCORES, 1e-6)
    expected = model.project(np.r_[F4, F4 * 1.125])
    rows = "".join(f"{a},{b}\n" for a, b in np.r_[F4, F4 * 1.125])
    for header in ("", ",".join(model.columns) + "\n"):
        close(model.project(saved(header + rows, "clean.csv")), expected)


def test_a_square_that_fits_either_way_is_asked_about():
    model = es.fit(F4.T, transpose=True)
    with pytest.raises(es.Invalid, match="transpose=true or transpose=false"):
        model.project(F4[1:3])
    close(model.project(F4[1:3].T, transpose=True), model.project(F4[1:3], transpose=False))


def test_genes_in_rows_keep_their_names_and_a_row_of_classes_is_a_label(saved):
    text = "gene,s1,s2,s3,s4\nclass,T,T,N,N\nTP53,1,1,4,5\nTP53,1,2,4,4\n"
    model = es.fit(saved(text), transpose=True, header_rows=1)
    assert (model.columns, model.schema.labels) == (("TP53", "TP53-1"), ("class", "index", "gene"))
    close(model.explained_variance, F4_EIGENVALUES)


@pytest.mark.parametrize("count", [3, 60, 61, 62, 500, 5000])
def test_max_rows_across_blocks(saved, monkeypatch, count):
    monkeypatch.setattr(text_files, "TEXT_BLOCK", 2500)
    rows = correlated(500, 2)
    text = pd.DataFrame(rows, columns=["a", "b"]).to_csv(index=False)
    moments = es.accumulate(saved(text + "The end\n" * (count <= 500)), max_rows=count)
    close(moments.covariance(), two_pass(rows[:count]))


def test_a_spreadsheets_errors_are_gaps(saved):
    text = "a,b\n" + BODY + "#DIV/0!,1\n2,#VALUE!\n#NAME?,#REF!\n"
    assert es.accumulate(saved(text), missing="drop").dropped == 3


def test_a_column_that_starts_empty_may_get_text_but_no_number(saved, monkeypatch):
    monkeypatch.setattr(text_files, "TEXT_BLOCK", 200)
    start = "a,b,c\n" + BODY.replace("\n", ",\n") * 50
    assert es.fit(saved(start + "1,2,checked\n")).schema.labels == ("c",)
    with pytest.raises(es.Invalid, match=r'column "c".*missing=drop'):
        es.fit(saved(start + "1,2,3\n"))


def test_a_list_is_a_label_where_the_columns_are_others(saved):
    text = pd.DataFrame(F4, columns=["a", "b"]).assign(box="[1, 2, 3]").to_csv(index=False)
    for source in (saved(text), pd.read_csv(io.StringIO(text), converters={"box": eval})):
        for model in (es.fit(source, exclude=["box"]), es.fit(source, columns=["a", "b"])):
            close(model.project(source)[:, 0], F4_SCORES, 1e-6)


def test_bytes_that_are_no_text_are_refused_rather_than_read_as_no_rows(tmp_path, saved):
    saved("a,b\n" + BODY)
    (tmp_path / "b.csv.lz4").write_bytes(np.random.default_rng(0).bytes(300))
    with pytest.raises(es.Unsupported, match=r"b\.csv\.lz4.*neither text"):
        es.fit(tmp_path)
