"""Parquet and Feather files, and folders of Parquet files, as Spark, Polars and pandas write them."""

import datetime as dt
import pickle

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from quickwood.data.schema import Schema
from quickwood.tables import TableError, inspect_table, read_table, stream_table

ORDERED = pa.dictionary(pa.int32(), pa.string(), ordered=True)


@pytest.fixture
def write(tmp_path):
    def save(name, options=None, **columns):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), path, **options or {})
        return path

    return save


def streamed(path, name, kind="number", levels=None, **options):
    schema = Schema(1, (name,), {} if kind == "number" else {0: kind}, {0: levels} if levels else {})
    return pa.concat_tables(batch.features for batch in stream_table(path, schema, **options))[name]


def ordered(values, levels):
    return pa.DictionaryArray.from_arrays(pa.array(map(levels.index, values), pa.int8()), levels, ordered=True)


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_dates_of_any_year(write, store_schema):
    days = [dt.datetime(1, 1, 1), dt.datetime(2024, 1, 1, 2, 3, 4, 5), None, dt.datetime(9999, 12, 31)]
    path = write("a.parquet", {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}, t=days)
    for own in (path, path.parent):
        assert read_table(own)["t"].to_pylist() == streamed(own, "t", "date").to_pylist() == days


def test_a_folder_holds_what_arrow_reads_of_it(write, tmp_path):
    for name, value in [("part.10.parquet", 3), ("part.9.parquet", 2), ("000000_0", 1)]:
        write(f"_data/{name}", x=[value])
    for name in ("_temporary/0/part.parquet", ".staging/part.parquet", "sub/_delta_log/0.parquet", ".part.parquet"):
        write(f"_data/{name}", x=[-1])
    (tmp_path / "_data/_SUCCESS").touch()
    (tmp_path / "_data/README.md").write_text("Notes")
    assert read_table(tmp_path / "_data").to_pydict() == {"x": [1, 2, 3]}


def test_files_of_a_folder_may_differ(write, tmp_path):
    write("a.parquet", n=pa.array([1], pa.int32()), word=pa.array(["a"]).dictionary_encode(), void=[None])
    write("b.parquet", late=[7], word=pa.array(["b"], pa.large_string()), n=[2.5], void=["v"], t=[dt.date(9999, 1, 1)])
    write("c.parquet", t=pa.array([dt.datetime(2024, 1, 1)], pa.timestamp("ns")))
    write("d.parquet", n=pa.array([], pa.int64()))
    assert read_table(tmp_path).to_pydict() == {
        "n": [1, 2.5, None],
        "word": ["a", "b", None],
        "void": [None, "v", None],
        "late": [None, 7, None],
        "t": [None, dt.datetime(9999, 1, 1), dt.datetime(2024, 1, 1)],
    }
    assert streamed(tmp_path, "late").to_pylist() == [None, 7, None]


def test_folders_name_the_values_of_columns(write, tmp_path):
    write("year=0/town=New%20York/a.parquet", x=[1, 2])
    write("year=2024/town=__HIVE_DEFAULT_PARTITION__/a.parquet", x=[3])
    assert read_table(tmp_path).to_pydict() == {"x": [1, 2, 3], "year": [0, 0, 2024], "town": ["New York"] * 2 + [None]}
    assert streamed(tmp_path, "year").to_pylist() == [0, 0, 2024]


def test_a_stored_column_comes_before_the_name_of_its_folder(write):
    assert read_table(write("zip=007/a.parquet", zip=["007"]).parents[1]).to_pydict() == {"zip": ["007"]}


def test_types_that_do_not_go_together(write, tmp_path):
    write("a.parquet", x=[1], y=[1])
    write("b.parquet", x=["one"], y=[2])
    with pytest.raises(TableError, match=r"column 'x'.*int64 in .*a\.parquet.*b\.parquet. Use drop='x'") as caught:
        read_table(tmp_path)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert read_table(tmp_path, drop="x")["y"].to_pylist() == streamed(tmp_path, "y").to_pylist() == [1, 2]
    with pytest.raises(TableError, match=r"b\.parquet\.$"):  # a model's column cannot be dropped
        streamed(tmp_path, "x")


def test_a_broken_file_in_a_folder_is_named(write, tmp_path):
    write("a.parquet", x=[1])
    (tmp_path / "b.parquet").write_text("broken")
    with pytest.raises(TableError, match=r"b\.parquet cannot be read"):
        read_table(tmp_path)


def test_a_date_format_applies_to_stored_text(write, tmp_path):
    write("day=2024-01-31/a.parquet", word=["a"])
    assert read_table(tmp_path)["day"].to_pylist() == ["2024-01-31"]
    assert read_table(tmp_path, date_format="%Y-%m-%d").to_pydict() == {
        "word": ["a"],
        "day": [dt.datetime(2024, 1, 31)],
    }


@pytest.mark.parametrize("method", ["write_parquet", "write_ipc"])
def test_categories_from_polars(tmp_path, method):
    levels, values = ["low", "mid", "high", "top"], ["high", None, "low"]
    kinds = {"enum": pl.Enum(levels), "category": pl.Categorical, "text": pl.String}
    getattr(pl.DataFrame(dict.fromkeys(kinds, values), kinds), method)(path := tmp_path / "a")
    table, _ = inspect_table(path)
    assert table.schema.types == [ORDERED, pa.string(), pa.string()]
    for name in kinds:
        assert table[name].to_pylist() == streamed(path, name, "category", levels).to_pylist() == values
    for cells in (table["enum"], streamed(path, "enum", "category", levels)):
        assert cells.type == ORDERED and cells.chunk(0).dictionary.to_pylist() == levels
    assert next(stream_table(path, Schema(1, ("text",), {0: "empty"}), keep="enum")).kept["enum"].to_pylist() == values


def test_an_order_survives_markers_and_other_spellings(write):
    path = write("a.parquet", {"row_group_size": 1}, x=ordered(["High", "none", "Low"], ["none", "Low", "Mid", "High"]))
    cells = streamed(path, "x", "category", ["high", "low"], na="none")
    assert cells.to_pylist() == ["high", None, "low"] and cells.chunk(0).dictionary.to_pylist() == [
        "low",
        "Mid",
        "high",
    ]
    assert read_table(path, na="none")["x"].chunk(2).dictionary.to_pylist() == ["Low", "Mid", "High"]


def test_files_that_declare_parts_of_one_order(write, tmp_path):
    write("a.parquet", x=ordered(["high"], ["low", "high"]))
    write("b.parquet", x=ordered(["mid"], ["low", "mid", "high"]))
    write("c.parquet", y=[1])
    cells = read_table(tmp_path)["x"]
    assert cells.to_pylist() == ["high", "mid", None]
    assert all(chunk.dictionary.to_pylist() == ["low", "mid", "high"] for chunk in cells.chunks)
    write("d.parquet", x=ordered(["low"], ["high", "low"]))
    with pytest.raises(TableError, match=r"no one order.*categorical='x'"):
        read_table(tmp_path)
    assert read_table(tmp_path, categorical="x")["x"].to_pylist() == ["high", "mid", None, "low"]
