"""Text files as other programs write them: in code pages, aligned, by R, or joined end to end."""

import datetime as dt
import itertools
import shlex

import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from quickwood.data.learning import learn_schema
from quickwood.tables import TableError, delimited, inspect_table, read_table, stream_table


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "data"

    return save


def streamed(path, like, **options):
    schema = learn_schema(pa.table(like), "from_dtype")[0]
    return pa.concat_tables(batch.features for batch in stream_table(path, schema, **options)).to_pydict()


def refusal(read, *arguments, **options):
    with pytest.raises(TableError) as caught:
        read(*arguments, **options)
    return caught.value


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1250", "Łódź Kraków Gdańsk"),
        ("cp1251", "Москва Казань Тверь"),
        ("cp1252", "München Köln Düsseldorf"),
        ("cp1252", "Orléans Besançon Nîmes"),
        ("cp1252", "café"),
        ("cp1253", "Αθήνα Πάτρα Βόλος"),
        ("cp1254", "İstanbul İzmir Muğla"),
        ("cp1255", "חיפה ירושלים אילת"),
        ("cp1256", "القاهرة دبي بيروت"),
        ("cp1257", "Kėdainiai Šilutė Biržai Plungė"),
        ("cp1257", "Rīga Liepāja Jēkabpils"),
        ("cp874", "กรุงเทพ เชียงใหม่ ภูเก็ต"),
        ("cp949", "똠방각하 서울 부산"),
        ("cp932", "東京 大阪 京都"),
        ("gbk", "北京 上海 广州"),
        ("big5", "台北 高雄 台中"),
        ("utf-16-le", "Łódź 東京"),
    ],
)
def test_code_pages(saved, encoding, words):
    text = "place,n\n" + "".join(f"{word},1\n" for word in words.split() * 20)
    assert read_table(saved(text.encode(encoding)))["place"].to_pylist() == words.split() * 20


@pytest.mark.parametrize("price", ["£5", "€5", "5 €", "¥5"])
def test_a_price_in_windows_1252(saved, price):
    assert read_table(saved(f"item,price\ntea,{price}\n".encode("cp1252")))["price"].to_pylist() == [5]


def test_units_in_windows_1252(saved):
    assert read_table(saved("a,b\n5°C,3µg\n".encode("cp1252"))).to_pylist() == [{"a": "5°C", "b": "3µg"}]


def test_signs_that_the_words_do_not_settle_are_refused(saved):
    assert "--encoding cp1252" in refusal(read_table, saved("a,b\ncafé,£5\n".encode("cp1252"))).with_flags()


def test_words_far_below_a_sign_decide_the_encoding(saved):
    text = "a,b\n5°,1\n" + "x,1\n" * 40_000 + "Москва Казань,2\n"
    assert read_table(saved(text.encode("cp1251")))["a"][-1].as_py() == "Москва Казань"


def test_a_doubtful_encoding_is_refused(saved):
    error = refusal(read_table, path := saved("a,b\nEspaña,1\n".encode("cp1252")))
    assert "'España'" in str(error) and "--encoding cp1252" in error.with_flags()
    assert read_table(path, encoding="cp1252")["a"].to_pylist() == ["España"]


def test_joined_files_in_two_encodings_are_refused(saved):
    path = saved("a,b\nZürich,1\n".encode() + "Zürich,2\n".encode("cp1252"))
    assert "line 3: this is not utf-8" in str(refusal(read_table, path))


CARS = {"mpg": [18.5, 15, 9], "cyl": [8, 4, 6], "name": ["red van", "old\tgrey estate", "cab"]}


@pytest.mark.parametrize(
    "text",
    [
        'mpg   cyl\tname\n18.5   8\t"red van"\n15.0   4\t"old\tgrey estate"\n9.     6\t"cab"\n',
        'mpg cyl name\n18.5 8\t"red van"\n15.0 4\t"old\tgrey estate"\n9 6\tcab\n',
        'mpg\tcyl\tname\n18.5\t8\t"red van"\n15\t\t4\t"old\tgrey estate"\n9\t6\t\t\tcab\n',
        '\tmpg \t cyl name\r\n \t18.5 8 "red van"\t\r\n15\t4  "old\tgrey estate"\r\n9 6 cab \r\n',
        'Some cars of ours\n\nmpg cyl name\n18.5 8 "red van"\n15 4 "old\tgrey estate"\n9 6 "cab"\n',
        'mpg cyl name\n18,5 8 "red van"\n15,0 4 "old\tgrey estate"\n9,0 6 cab\n',
    ],
)
def test_runs_of_spaces_and_tabs(saved, text):
    assert read_table(saved(text)).to_pydict() == streamed(saved(text), CARS) == CARS


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("full name\tn\nAl Ng\t1\nBo Li\t2\n", "Al Ng"),
        ("net price\tn\n1 234\t1\n2 345\t2\n", 1234),
        ("Sales 2024\na\tb\n1\t2\n3\t4\n", 1),
        ("a\tb\tc\n1\t\t2\n3\t\t4\n", 1),
        ("Sales of 2024\n1, 5, 2\n3, 4, 1\n", 1),
        ("phone\tid\n555 1234\t1\n556 9876\t2\n", "555 1234"),
        ("full name\tphone no\nAl Ng\t555 1234\nBo Li\t555 9876\n", "Al Ng"),
        ("lat lon,id\n51.5 0.1,1\n48.8 2.3,2\n", "51.5 0.1"),
        ("Report 2024\nNew York,5\nLos Angeles,6\n", "New York"),
        ("day\n31 Jan 2024\n1 Feb 2024\n", dt.datetime(2024, 1, 31)),
        ("price\n1 234\n2 345\n", 1234),
        ("room\nHall 1\nHall 2\n", "Hall 1"),
        ("address\n12 Main St\n14 High St\n", "12 Main St"),
    ],
)
def test_spaces_inside_cells_stay(saved, text, first):
    table = read_table(saved(text))
    assert len(table) == 2 and table[0][0].as_py() == first


def write_table(columns, row_names, quote, sep, na, dec="."):
    """What R's function of that name writes."""

    def spelled(cell):
        if isinstance(cell, str):
            return '"' + cell.replace('"', '\\"') + '"' if quote else cell
        return na if cell is None else str(cell).replace(".", dec)

    rows = list(zip(*([row_names] if row_names else []), *columns.values(), strict=True))
    return "".join(sep.join(map(spelled, row)) + "\n" for row in [list(columns), *rows])


@pytest.mark.parametrize("sep", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("row_names", [None, ["1", "2", "3", "4"], ["Fiat", "Audi", "Saab", "Kia"]])
def test_r_write_table(saved, sep, row_names):
    every = {"kind": ["a", "b", "a", None], "len": [5.1, None, 4.75, 3.5], "n": [7, 3, None, 9], "tag": [*"xyxy"]}
    for names, quote, na, dec in itertools.product(
        [list(every), ["kind", "len"], ["len", "n"], ["tag", "n", "len"]], [True, False], ["NA", ""], ".,"
    ):
        if dec != sep:
            columns = {name: every[name] for name in names}
            path = saved(text := write_table(columns, row_names, quote, sep, na, dec))
            table = read_table(path)
            assert table.column_names == ["column1"] * bool(row_names) + names, text
            assert table.select(names).to_pydict() == streamed(path, columns) == columns, text


@pytest.mark.parametrize("sep", [" ", ",", ":"])
@pytest.mark.parametrize("n_plain", [0, 300])
def test_r_puts_a_backslash_before_a_quote(saved, sep, n_plain):
    columns = {"t": ["a"] * n_plain + ['5" disk', 'say "hi"', "Lee, K", "C:\\dir"], "n": [1] * (n_plain + 4)}
    assert read_table(saved(write_table(columns, None, True, sep, "NA"))).to_pydict() == columns


def test_a_backslash_in_standard_csv_stays(saved):
    assert read_table(saved('a,b\n"C:\\",1\n"x\\""y",2\n'))["a"].to_pylist() == ["C:\\", 'x\\"y']


@pytest.mark.parametrize(
    "text", ['"x"\n"1" 0.5\n"2" 7\n', "x\n1 0.5\n2 7\n", '"x"\n"Fiat" 0.5\n"Kia" 7\n', '"","x"\n"1",0.5\n"2",7\n']
)
def test_r_writes_one_column(saved, text):
    assert read_table(saved(text))["x"].to_pylist() == [0.5, 7]


@pytest.mark.parametrize("row_names", [None, ["1", "2"]])
@pytest.mark.parametrize("first", [[dt.datetime(2024, 1, 2, 10), dt.datetime(2024, 1, 3, 9, 30)], ["a", "b"]])
def test_r_writes_times_without_quotes_or_only_words(saved, row_names, first):
    columns = {"t": first, "kind": ["x", "z"]}
    assert read_table(saved(write_table(columns, row_names, True, " ", "NA"))).select([*columns]).to_pydict() == columns


def test_a_title_above_two_columns_is_no_header(saved):
    assert read_table(saved("Sales in 2024\nYork,5\nHull,6\n")).column_names == ["column1", "column2"]


def test_r_writes_one_row(saved):
    assert streamed(saved('"a" "b"\n"1" 5 6\n'), {"a": [1], "b": [1]}) == {"a": [5], "b": [6]}


ROWS = "20,1,wet\n21,5,dry\n25,2,wet\n"
WEATHER = {"heat": [20, 21, 25], "wind": [1, 5, 2], "state": ["wet", "dry", "wet"]}


@pytest.mark.parametrize("n_copies", [1, 400])
@pytest.mark.parametrize(
    ("top", "again"),
    [
        ("heat,wind,state\n", None),
        ("\ufeffheat,wind,state\n", None),
        ('\ufeff"heat","wind","state"\r\n', None),
        ("heat,wind,state\n", "\nHeat, Wind, STATE\n"),
        ("Weather,,\nheat,wind,state\ndeg,knots,\n", None),
    ],
)
def test_a_header_that_recurs(saved, monkeypatch, top, again, n_copies):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1)
    path = saved(top + ((again or top).join([ROWS * n_copies] * 3)))
    expected = {name: values * 3 * n_copies for name, values in WEATHER.items()}
    table, decisions = inspect_table(path)
    assert table.to_pydict() == streamed(path, WEATHER) == expected
    assert any("header comes again" in decision.text for decision in decisions)


def test_a_title_that_recurs_at_the_end_of_a_batch(saved, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1)
    for n_rows in range(334, 342):
        part = "Weather,,\nheat,wind,state\n" + "20,1,wet\n" * n_rows
        assert streamed(saved(part * 2), WEATHER)["heat"] == [20] * 2 * n_rows


@pytest.mark.parametrize(
    ("part", "n_parts", "n_rows"),
    [
        ("a,b\n1,2\n", 9, 9),
        ("x\n1\n2\n", 2, 4),
        ("colour,size\nred,S\nblue,S\nred,M\nblue,M\n", 2, 8),
        ('"a" "b"\n"1" 5 6\n"2" 7 8\n', 2, 4),
        (",a,b\n0,5,6\n1,7,8\n", 2, 4),
        ("0,1\n0.5,0.25\n0.75,0.5\n", 2, 4),
        ("a,x\nb,y\n", 4, 8),  # no header
    ],
)
def test_joined_files_of_any_shape(saved, part, n_parts, n_rows):
    assert len(read_table(saved(part * n_parts))) == n_rows


def test_a_row_of_data_may_equal_the_header(saved):
    assert len(read_table(saved("y,n\ny,y\nn,n\ny,n\n"), header=True)) == 3


def test_a_header_that_recurs_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [list(WEATHER), *zip(*WEATHER.values(), strict=True)] * 2:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx").to_pydict() == {name: values * 2 for name, values in WEATHER.items()}


@pytest.mark.parametrize("n_copies", [1, 100])
@pytest.mark.parametrize("second", ["wind,heat,state", "heat,wind,sky"])
def test_another_header_is_refused(saved, second, n_copies):
    error = refusal(read_table, saved(f"heat,wind,state\n{ROWS * n_copies}{second}\n{ROWS}"))
    assert f"row {3 * n_copies + 2}: '{second}' is a second header" in str(error) and not error.fixes


def test_rows_keep_their_numbers_below_a_repeated_header(saved):
    path = saved(f"heat,wind,state\n{ROWS * 100}" * 2 + "hot,1,dry\n")
    assert "row 603: 'hot'" in str(refusal(read_table, path))


def test_dates_need_no_names_from_arrows_strptime(saved, monkeypatch):
    def as_on_windows(cells, spelling, *arguments, real=pc.strptime, **options):
        assert not {"%b", "%B", "%p", "%I"} & {spelling[at : at + 2] for at in range(len(spelling))}
        return real(cells, spelling, *arguments, **options)

    monkeypatch.setattr(pc, "strptime", as_on_windows)
    moments = [dt.datetime(2024, 1 + hour % 12, 13, hour, 5) for hour in range(24)]
    for spelling in ("%d %b %Y %I:%M %p", "%B %d, %Y %I:%M:%S%p", "%d-%b-%y %H:%M", "%m/%d/%Y %I:%M %p"):
        text = "n;t\n" + "".join(f"1;{moment.strftime(spelling).upper()}\n" for moment in moments)
        assert read_table(saved(text))["t"].to_pylist() == moments


NUMBERS = [str(number) for number in range(20)]


@pytest.mark.parametrize(
    ("cells", "given", "names"),
    [
        ([*NUMBERS, "n.d.", "lost", "it's"], {}, ["na", "numeric", "categorical"]),
        ([*NUMBERS, "n.d.", "lost"], {"na": "lost"}, ["na", "numeric", "categorical"]),
        (["1.5", "3.5", "2.5", "3,5"], {}, ["categorical"]),
        (["1", "2", "3", "2,5"], {"decimal": "."}, ["decimal", "categorical"]),
        (["$1", "€2"], {}, ["numeric", "categorical"]),
        (["2024-01-31", "2024-02-28", "2024-02-30"], {}, ["na", "categorical"]),
        (["1/2/2024", "3/4/2024", "1/31/2024"], {"date_format": "%d/%m/%Y"}, ["na", "date_format", "categorical"]),
        (["10:00", "11:00", "12:00", "noon"], {}, ["na", "categorical"]),
        (["01/02/03"], {}, ["date_format", "date_format"]),
    ],
)
def test_each_piece_of_advice_gets_past_the_error(saved, cells, given, names):
    path = saved("id;x\n" + "".join(f"r{at};{cell}\n" for at, cell in enumerate(cells)))
    error = refusal(read_table, path, **given)
    assert [fix.name for fix in error.fixes] == names
    for fix in error.fixes:
        assert len(read_table(path, **given | {fix.name: fix.value})) == len(cells)
        assert shlex.split(fix.flag)[1::2] == (fix.value if isinstance(fix.value, list) else [fix.value])


def test_advice_for_a_second_column_keeps_the_first(saved):
    path = saved("a,b\n1,1\n2,2\n3,3\nx,4\n5,y\n")
    assert refusal(read_table, path, numeric="a").fixes[1].value == ["a", "b"]


def test_advice_for_a_late_run_of_tabs(saved):
    path = saved("a\tb\n" + "1\t2\n" * 300 + "3\t\t4\n")
    (fix,) = refusal(read_table, path).fixes
    assert read_table(path, **{fix.name: fix.value})["b"][-1].as_py() == 4


def test_advice_for_a_file_without_a_header(saved):
    like = {"a": [1], "b": [2]}
    (fix,) = refusal(streamed, saved("1,2\n"), like).fixes
    assert streamed(saved("1,2\n"), like, **{fix.name: fix.value}) == like
    assert not refusal(streamed, saved("1,2,9\n"), like).fixes
