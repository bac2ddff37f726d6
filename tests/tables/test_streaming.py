"""A file is read for prediction as the model's schema says, one row for each row."""

import datetime as dt
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from quickwood import RandomForestClassifier
from quickwood.data.learning import learn_schema
from quickwood.data.schema import Schema
from quickwood.tables import TableError, delimited, read_table, stream_table

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"


def schema_of(categorical="from_dtype", **columns):
    return learn_schema(pa.table(columns), categorical)[0]


@pytest.fixture
def streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1)  # as small as the width allows

    def stream(content, schema, part="features", **options):
        path = tmp_path / "new"
        pq.write_table(content, path) if isinstance(content, pa.Table) else path.write_text(content, "utf-8")
        batches = list(stream_table(path, schema, **options))
        assert all(len(batch.features) == len(batch.kept) > 0 for batch in batches)
        return [tuple(row.values()) for batch in batches for row in getattr(batch, part).to_pylist()]

    return stream


def test_a_model_predicts_the_same_from_the_stream():
    table = read_table(PENGUINS)
    X = table.drop_columns("species")
    model = RandomForestClassifier(5, random_state=0).fit(X, table["species"])
    batches = stream_table(PENGUINS, learn_schema(X, "from_dtype")[0])
    assert np.array_equal(np.vstack([model.predict_proba(features) for features, _ in batches]), model.predict_proba(X))


def test_the_schema_decides_and_kept_columns_are_untouched(streamed):
    schema, text = schema_of(zip=["007", "A1"], n=[1, 2]), "N ,other,ZIP\n007,1.50,7\nNA,NA, a1\n"
    assert streamed(text, schema) == [("007", 7), ("A1", None)]
    assert streamed(text, schema, "kept", keep=["n", 2]) == [("007", "1.50"), ("NA", "NA")]


def test_levels(streamed):
    schema = schema_of(x=["NA", "Aa", "AA", "Red"], n=[1, 2, 3, 4])
    cells = ["NA", "Aa", "aa", " RED ", "?", "", "new"]
    rows = streamed("x,n\n" + "".join(f"{cell},1\n" for cell in cells), schema)
    assert [row[0] for row in rows] == ["NA", "Aa", "aa", "Red", None, None, "new"]


def test_a_marker_matches_any_spelling_of_its_number(streamed):
    assert streamed("a;b\n-200,0;-200\n1,5;2\n", schema_of(a=[1], b=[1]), na="-200") == [(None, None), (1.5, 2)]


def test_models_fitted_on_other_types(streamed):
    schema = schema_of(["code"], code=[1, 2], flag=[True, False], took=[dt.timedelta(1)] * 2, void=[None, None])
    assert streamed("code,flag,took,void\n2.0,TRUE,1:30,x\n", schema) == [(2, 1, dt.timedelta(minutes=90), None)]


def test_parquet_is_conformed_too(streamed):
    schema = schema_of(code=["1", "Red"], n=[1.5, 2], day=[dt.date(2024, 1, 1)] * 2)
    new = pa.table({"DAY": ["2024-03-01"], "n": [2**62 + 1], "code": [1], "list": [[1]]})
    assert streamed(new, schema) == [("1", 2**62 + 1, dt.datetime(2024, 3, 1))]


def test_rows_keep_their_order_through_a_late_irregularity(streamed):
    lines = [f"{at},x\n" for at in range(3000)]
    lines[2000] = '2000,"x\ny"\n'
    assert [row[0] for row in streamed("n,t\n" + "".join(lines), schema_of(n=[1]))] == list(range(3000))


def test_empty_rows_count_amid_the_data_but_not_below_it(streamed):
    text = "a,b\n1,2\n\n" + ",\n" * 3000 + "3,4\n" + ",\n" * 3000
    assert streamed(text, schema_of(a=[1])) == [(1,), *[(None,)] * 3000, (3,)]
    assert streamed("a\n1\n\n3\n", schema_of(a=[1])) == [(1,), (None,), (3,)]


def test_a_late_cell_settles_the_spelling_of_early_ones(streamed):
    schema, early = schema_of(n=[1], day=[dt.date(2024, 1, 1)]), "n;day\n" + "1.234;01/02/2024\n" * 1000
    assert streamed(early + "2,5;01/31/2024\n", schema)[0] == (1234, dt.datetime(2024, 1, 2))
    with pytest.raises(TableError, match=r"row 2: '1\.234' could be"):
        streamed(early, schema)
    assert streamed(early, schema, decimal=".", date_format="%d/%m/%Y")[-1] == (1.234, dt.datetime(2024, 2, 1))


def test_columns_without_names_go_by_position(streamed):
    assert streamed("a,b\n1,2\n", Schema(2)) == [(1, 2)]
    schema = schema_of(column1=["y", "n"], column3=["y", "n"])
    assert streamed("y,n\n", schema) == streamed("y,target,n\n", schema) == [("y", "n")]
    assert streamed("1,2\n", schema_of(a=[1], b=[1]), header=False) == [(1, 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age;day\n" + "1;\n" * 3000 + "old;\n", "column 'age', row 3002: 'old' is not a number"),
        ("age;day\n" + "1.5;\n" * 3000 + ";\n" * 3000 + "1,5;\n", "row 6002: '1,5' is not a number"),
        ("age;day\n1;45000\n", "column 'day', row 2: '45000' is not a date"),
        ("age;day\n1;2024-01-01T10:00Z\n", "has a time zone"),
        ("aeg;day\n1;\n", "no column 'age'.*Nearest: 'aeg'"),
        ("Age;AGE;day\n1;2;\n", "could be 'Age' or 'AGE'"),
        ("1;2024-01-01\n", "no header.*header=False"),
        ("age;day\n", "no rows"),
    ],
    ids=lambda text: text[-20:],
)
def test_what_does_not_fit_the_model(streamed, text, message):
    with pytest.raises(TableError, match=message):
        streamed(text, schema_of(age=[1], day=[dt.date(2024, 1, 1)]))


def test_a_program_can_exit_in_the_middle_of_a_file(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("é,b\n".encode("cp1252") + (b"x" * 1000 + b",1\n") * 80_000)
    code = """
import sys
from quickwood.data.schema import Schema
from quickwood.tables import stream_table
batches = stream_table(sys.argv[1], Schema(1, ("b",)))
print(len(next(batches).features))
"""
    run = subprocess.run([sys.executable, "-c", code, path], capture_output=True, check=True, timeout=60)
    assert 0 < int(run.stdout) < 80_000
