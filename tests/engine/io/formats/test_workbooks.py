import datetime
import io
import zipfile

import openpyxl
import pytest

import eigenstream as es
from tests.answers import F4, F4_EIGENVALUES, F4_SCORES, close

TABLE = [["a", "b"], *F4.tolist()]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_the_one_sheet_with_a_table_is_found_under_its_titles(tmp_path):
    day = datetime.date(2027, 1, 2)
    rows = [[None, day, "007", *row] for row in F4.tolist()] + [[None, day, "008", "#DIV/0!", 1]]
    table = [[], [None, "Survey"], [], [None, "day", "id", "a", "b"], *rows]
    path = workbook(tmp_path / "a.xlsx", About=[["Made in", 2027]], Data=table, Empty=[])
    found = es.inspect(path)
    assert (found.layout["sheet"], found.layout["skip_rows"], found.gaps) == ("Data", 3, {"a": 1})
    for options in ({}, {"skip_rows": 3, "sheet": "data"}):
        close(es.fit(path, missing="drop", **options).explained_variance, F4_EIGENVALUES)


def test_among_several_tables_the_sheet_is_asked_for_and_remembered(tmp_path):
    path = workbook(tmp_path / "a.xlsx", One=[["a", "b"], [0, 9], [9, 1]], Two=TABLE)
    with pytest.raises(es.Invalid, match=r'needs sheet .* "One", "Two"'):
        es.fit(path)
    with pytest.raises(es.Invalid, match='no sheet "Three"'):
        es.fit(path, sheet="Three")
    model = es.fit(path, sheet="Two")
    for source in (path, workbook(tmp_path / "b.xlsx", Other=TABLE)):
        close(model.project(source)[:, 0], F4_SCORES, 1e-6)


def test_one_far_cell_is_refused_rather_than_allocated(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(es.TooLarge, match="far outside its table"):
        es.fit(tmp_path / "a.xlsx")


def test_a_damaged_workbook_and_another_zip_are_told_apart(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as zipped:
        zipped.writestr("xl/workbook.xml", "<")
    with pytest.raises(es.Unreadable, match="workbook is damaged"):
        es.fit(tmp_path / "a.xlsx")
    with zipfile.ZipFile(file := io.BytesIO(), "w") as zipped:
        zipped.writestr("rows.csv", "1,2\n")
    (tmp_path / "b.zip").write_bytes(file.getvalue())
    with pytest.raises(es.Unsupported, match=r'"rows.csv".*unpack it'):
        es.fit(tmp_path / "b.zip")
