"""Files as people save them give the table of a clean file, or an error that names the cell."""

import csv
import datetime as dt
import gzip
import io
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from quickwood.tables import TableError, find_column, inspect_table, read_table

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
CLEAN = "city,price,count\nZürich,1.5,3\nEspaña,-20.25,4\nZürich,,5\nEspaña,1300.5,6\n"
COLUMNS = {"city": ["Zürich", "España"] * 2, "price": [1.5, -20.25, None, 1300.5], "count": [3, 4, 5, 6]}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def column(saved):
    def read(cells, **options):
        text = "id;x\n" + "".join(f"r{at};{cell}\n" for at, cell in enumerate(cells))
        return read_table(saved(text), **options)["x"].to_pylist()

    return read


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


UNTIDY = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned by spaces": CLEAN.replace(",,", ",?,").replace(",", "   ").replace("\n", " \n  "),
    "spaces before quotes": CLEAN.replace(",", ", ").replace("1300.5", '"1,300.5"'),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "separate accents": CLEAN.replace("ü", "u\u0308", 1),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Prices, 2024\n\n" + CLEAN,
    "padded title": "Prices,,\n,,\n" + CLEAN,
    "title of two lines": '"Prices\nof 2024"\n' + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "groups": "where,amounts,\n" + CLEAN,
    "units": CLEAN.replace("count\n", "count\n,EUR,pieces\n"),
    "one unit": CLEAN.replace("count\n", "count\n,EUR,\n"),
    "empty rows": CLEAN.replace("4\n", "4\n\n,,\n  \n") + ",,\n,,\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separator after some rows": CLEAN.replace("3\n", "3,\n"),
    "separator after all rows": CLEAN.replace("\n", ",\n").replace("count,", "count"),
    "totals": CLEAN + "Total,1281.75,18\n",
    "markers": CLEAN.replace(",,", ",#DIV/0!,"),
    "padded with zeros": CLEAN.replace("Zürich,,", "Zürich\0,,"),
    "letter case": CLEAN.replace("España,1300", "españa ,1300"),
}


@pytest.mark.parametrize("name", UNTIDY)
def test_untidy_file_reads_as_the_clean_one(saved, name):
    assert read_table(saved(UNTIDY[name])).to_pydict() == COLUMNS


def test_any_delimiter_with_any_cells(saved):
    rng = random.Random(0)
    words = ["Lee, K", "a;b", "O'Neil", "x|y", "two\nlines", '5" disk', "plain"]
    for _ in range(60):
        delimiter, n_rows = rng.choice(",;\t"), rng.choice([2, 3, 30])
        columns = {f"c{at}": [rng.choice(words) for _ in range(n_rows)] for at in range(rng.randint(1, 3))}
        columns["x"] = [rng.randrange(400) / 4 for _ in range(n_rows)]
        text = io.StringIO()
        rows = [[*row[:-1], str(row[-1]).replace(".", ",")] for row in zip(*columns.values(), strict=True)]
        csv.writer(text, delimiter=delimiter).writerows([list(columns), *rows])
        assert read_table(saved(text.getvalue())).to_pydict() == columns


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("1,a\n2,b\n3,a\n", ["column1", "column2"], 3),
        ("1,5;2,5\n3,5;4,5\n", ["column1", "column2"], 2),
        ("y,n\nn,n\ny,y\n", ["column1", "column2"], 3),
        ("?,,1\n2,3,4\n5,6,7\n", ["column1", "column2", "column3"], 3),
        ("vote,party\nn,a\ny,a\n", ["vote", "party"], 2),
        ("0,1,2,y\n5,3,4,1\n9,2,7,0\n", ["0", "1", "2", "y"], 2),
        ("land,2019,2020\nA,5,3\nB,9,2\n", ["land", "2019", "2020"], 2),
        (",a\n0,5\n1,7\n", ["column1", "a"], 2),
        ('"a"\t"b"\n"1"\t5\t6\n"2"\t7\t8\n', ["column1", "a", "b"], 2),
        ("a,a,a_2\n1,2,3\n", ["a", "a_3", "a_2"], 1),
        ("x\n1,5\n2,25\n", ["x"], 2),
        ("5\n6\n", ["column1"], 2),
        ("full name\nAl Ng\nK Lee\n", ["full name"], 2),
        ("PAR1,b\n1,2\n", ["PAR1", "b"], 1),
    ],
)
def test_header(saved, text, names, n_rows):
    table = read_table(saved(text))
    assert (table.column_names, len(table)) == (names, n_rows)


def test_header_and_skip_can_be_set(saved):
    path = saved("5,3\n1,2\n7,4\n")
    assert read_table(saved("note\n" * 300 + "a;b\n1;2\n", "late.csv"), skip=300).to_pydict() == {"a": [1], "b": [2]}
    assert read_table(path, header=True).to_pydict() == {"5": [1, 7], "3": [2, 4]}
    assert read_table(path, skip=1, header=False).to_pydict() == {"column1": [1, 7], "column2": [2, 4]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([2**63 - 1, "", 2**63 - 2], [2**63 - 1, None, 2**63 - 2]),
        ([2**64 - 1, "NA", 1], [2**64 - 1, None, 1]),
        ([10**25, 10**25 + 1], [str(10**25), str(10**25 + 1)]),
        ([f"+{2**53 + 1}", "3.0"], [2**53 + 1, 3]),
        (["02134", "10001"], ["02134", "10001"]),
        (["0x1F", "0x20"], ["0x1F", "0x20"]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234,567", "2,000"], [1234567, 2000]),
        (["1\u202f234,5", "\u22122"], [1234.5, -2]),
        (["$1,200.50", "($3)", "-$4"], [1200.5, -3, -4]),
        (["12%", "0.5 %"], [0.12, 0.005]),
        (["1e3", "-inf", "NaN", "None", " "], [1000, -float("inf"), None, None, None]),
        (["None", "Stone", "NA", "?"], ["None", "Stone", None, None]),
        (["NA", "EU", "APAC"], ["NA", "EU", "APAC"]),
        (["NA", "YES", "NO"], [None, "YES", "NO"]),
        (["NA", "Good", ""], ["NA", "Good", None]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["1", "2", "more"] * 5, ["1", "2", "more"] * 5),
        (["1.2.3", "1.10.0"], ["1.2.3", "1.10.0"]),
        (["18.00.00", "09.30.15"], [dt.timedelta(hours=18), dt.timedelta(hours=9, minutes=30, seconds=15)]),
        (["12:30 AM", "1:05 pm"], [dt.timedelta(minutes=30), dt.timedelta(hours=13, minutes=5)]),
    ],
)
def test_cells(column, cells, expected):
    assert column(cells) == expected


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y", "%d %b %Y", "%d-%b-%y"),
        *("%B %d, %Y", "%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%Y-%m-%d %H:%M:%S.%f"),
    ],
)
def test_dates(column, spelling):
    moments = [dt.datetime(2024, 1, 2, 13, 5), dt.datetime(2024, 2, 29, 0, 30), dt.datetime(1999, 12, 31, 12)]
    cells = [moment.strftime(spelling) for moment in moments]
    assert column([*cells, "NA"]) == [*(dt.datetime.strptime(cell, spelling) for cell in cells), None]


def test_time_zones_are_converted(column):
    noon = dt.datetime(2024, 6, 1, 12, tzinfo=dt.UTC)
    assert column(["2024-06-01T14:00:00+02:00", "2024-06-01T12:00:00Z"]) == [noon, noon]
    assert column(["2024-06-01 14:00:00 +0200", "2024-06-01 12:00:00 UTC"]) == [noon, noon]


@pytest.mark.parametrize(
    ("cells", "message", "options", "expected"),
    [
        (["7", "1.234"], "row 3: '1.234' could be 1.234 or 1234", {"decimal": ","}, [7, 1234]),
        (["7", "1,234"], "row 3: '1,234' could be 1234 or 1.234", {"decimal": ","}, [7, 1.234]),
        (["01/02/2024"], "2024-02-01 or 2024-01-02", {"date_format": "%m/%d/%Y"}, [dt.datetime(2024, 1, 2)]),
        (["1", "2", "3", "n.d."], "row 5: 'n.d.' is not a number", {"na": "n.d."}, [1, 2, 3, None]),
        (["1", "2", "3", "<4"], "row 5: '<4' is not a number", {"numeric": "X"}, [1, 2, 3, None]),
        (["1", "2", "3", "x"], "row 5: 'x' is not a number", {"categorical": [2]}, ["1", "2", "3", "x"]),
        (["1.5", "2.5", "3,5"], "row 4: '3,5' is not spelled like", {"categorical": "x"}, ["1.5", "2.5", "3,5"]),
        (["$1", "€2"], "row 3: '€2' is in another currency", {"numeric": "x"}, [1, 2]),
    ],
)
def test_doubt_is_an_error_that_an_option_settles(column, cells, message, options, expected):
    with pytest.raises(TableError) as caught:
        column(cells)
    (name,) = options
    assert message in str(caught.value) and "data.csv, column 'x'" in str(caught.value)
    assert f"{name}=" in str(caught.value) and f"--{name.replace('_', '-')} " in caught.value.with_flags()
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert column(cells, **options) == expected


@pytest.mark.parametrize("cells", [["2024-01-31", "2024-02-28", "2024-02-30"], ["31/1/2024", "28/2/2024", "30/2/2024"]])
def test_a_day_that_does_not_exist(column, cells):
    with pytest.raises(TableError, match=f"row 4: '{cells[2]}' is not a date"):
        column(cells)


def test_other_columns_settle_a_spelling(saved):
    table = read_table(saved("a;b;c;d\n1.234;2,5;01/02/2024;31/01/2024\n"))
    assert table["a"].to_pylist() == [1234] and table["c"].to_pylist() == [dt.datetime(2024, 2, 1)]
    assert read_table(saved("a,b\n1.234,5\n"))["a"].to_pylist() == [1.234]


def test_options_for_markers_and_formats(column):
    assert column(["-200,0", "1,5", "-200"], na=-200) == [None, 1.5, None]
    assert column(["NA", "Good"], not_na="NA") == ["NA", "Good"]
    assert column(["20240131"], date_format="%Y%m%d") == [dt.datetime(2024, 1, 31)]
    assert column(["007", "010"], numeric="x") == [7, 10]


def test_columns_are_found_by_name_or_place_in_the_file(saved):
    table = read_table(saved("a;Bad;Churn\n1;1.234;0\n"), drop="bad")
    assert [find_column(table, key) for key in (" churn", 3, "3")] == ["Churn"] * 3
    for key, message in [("Chrun", "Nearest: 'Churn'"), (4, "1 to 3"), (2, "dropped")]:
        with pytest.raises(TableError, match=message):
            find_column(table, key)


LONG = "a,b\n" + "1,x\n" * 500


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        ("a,b\n", "no rows"),
        (LONG + "\n2,y,z\n", "row 503: '2,y,z' has 3 cells"),
        (LONG + "2\n", "row 502: '2' has 1 cell"),
        (LONG + '2,"y\n3,z\n', "row 502: a quoted cell"),
        (LONG + '2,"y\n3,"z"\n', "row 502: a quoted cell"),
        (LONG + '\n3,"y\nz"\nfour,z\n', "column 'a', row 504: 'four'"),
        ("a,b,c\nx,n/d,n/d\ny,1,2\nz,3,4\nw,5,6\n", "row 2: 'n/d' is not a number"),
        ('{"a": 1, "b": 2}\n', "not CSV"),
        (bytes(range(256)) * 9, "not text"),
        (gzip.compress(LONG.encode())[:-12], "cannot be read"),
        (b"PK\x03\x04 broken", "not a workbook"),
        (b"PAR1\x15 broken", "cannot be read"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_faulty_file(saved, content, message):
    with pytest.raises(TableError, match=f"data.csv.*{message}") as caught:
        read_table(saved(content))
    assert str(caught.value).isprintable()


@pytest.mark.parametrize(("word", "encoding"), [("£5 each", "cp1252"), ("Москва", "cp1251"), ("東京都 大阪", "cp932")])
def test_encoding_that_shows_late(saved, word, encoding):
    path = saved(("a,b\n" + "1,x\n" * 40_000 + f"2,{word}\n").encode(encoding))
    assert read_table(path)["b"][-1].as_py() == word
    with pytest.raises(TableError, match="line 40002: this is not utf-8"):
        read_table(path, encoding="utf8")


def test_a_name_is_only_a_name(saved, tmp_path):
    saved("a\n1\n", "d1.csv")
    assert read_table(saved("a\n2\n", "d[1]'s*.csv")).to_pydict() == {"a": [2]}
    for name in ("d?.csv", ""):
        with pytest.raises(TableError, match="cannot be read"):
            read_table(tmp_path / name)


def test_standard_input_without_heavy_imports():
    code = "import sys, quickwood.tables as t; print(t.read_table('-').shape, {'pandas', 'sklearn'} & {*sys.modules})"
    run = subprocess.run([sys.executable, "-c", code], input=PENGUINS.read_bytes(), capture_output=True, check=True)
    assert run.stdout.decode() == "(344, 8) set()" + os.linesep


def test_workbook(tmp_path):
    rows = [
        ["Prices"],
        [],
        [None, "zip", "x", "day"],
        [None, "007", 1.234, dt.date(2024, 1, 2)],
        [None, "010", 2.0, None],
    ]
    path = workbook(tmp_path / "a.xlsx", Cover=[["Hello"]], Data=rows, Text=[["a", "b"], ["1.234", 2.125]])
    assert read_table(path).to_pydict() == {
        "zip": ["007", "010"],
        "x": [1.234, 2],
        "day": [dt.datetime(2024, 1, 2), None],
    }
    with pytest.raises(TableError, match=r"row 2: the text '1\.234'"):
        read_table(path, sheet="text")
    assert read_table(path, sheet=3, decimal=",").to_pydict() == {"a": [1234], "b": [2.125]}
    with pytest.raises(TableError, match="It has 'Cover', 'Data', 'Text'"):
        read_table(path, sheet="Other")


def test_parquet_keeps_its_types(tmp_path):
    columns = {
        "code": pa.array(["1", "NA"]).dictionary_encode(),
        "n": [-200, 2**62],
        "day": [dt.date(2024, 1, 2), None],
    }
    pq.write_table(pa.table(columns | {"list": [[1], []], "__index_level_0__": [4, 5]}), path := tmp_path / "a.parquet")
    with pytest.raises(TableError, match=r"column 'list'.*drop='list'"):
        read_table(path)
    expected = {"code": ["1", "NA"], "n": [None, 2**62], "day": [dt.datetime(2024, 1, 2), None]}
    assert read_table(path, drop="list", na=-200).to_pydict() == expected


def test_decisions_name_their_overrides(saved):
    _, decisions = inspect_table(saved("Prices\nzip;x\n007;1,5\n010;?\n"))
    flags = {(decision.column, decision.override.flag): decision.text for decision in decisions}
    assert "'Prices'" in flags[None, "--skip 0"] and "row 2" in flags[None, "--no-header"]
    assert "semicolons" in flags[None, "--delimiter"] and "leading zeros" in flags["zip", "--numeric zip"]
    assert "comma" in flags["x", "--decimal ."] and "missing" in flags["x", "--not-na '?'"]
