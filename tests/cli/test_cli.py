"""The command line, from a file to its answers."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import quickwood
import quickwood.inspection
from quickwood.cli import main
from quickwood.convert import encode
from quickwood.evaluation import assess
from quickwood.native import usual

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
FRAME = pd.read_csv(PENGUINS)


def status_of(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command that must succeed, in an empty folder, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status, printed = status_of(*arguments), capsys.readouterr()
        assert status == 0, printed.err
        return json.loads(printed.out) if "--json" in arguments else printed.out

    return run


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    paths = {target: tmp_path_factory.mktemp("models") / "model.qw" for target in ("species", "sex", "body_mass_g")}
    for target, path in paths.items():
        assert status_of("fit", PENGUINS, "--target", target, "--trees", 40, "-o", path) == 0
    return paths


def read(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def test_fit_prints_its_decisions_the_score_the_confusion_matrix_and_the_leading_features(run):
    text, result = (run("fit", PENGUINS, "--target", "species", *flags) for flags in ([], ["--json"]))
    assert (result["task"], result["n_rows"]) == ("classification", 344) and result["oob_score"] > 0.96
    assert {feature["name"]: feature["kind"] for feature in result["features"]} == {
        name: "category" if name in ("island", "sex") else "number" for name in FRAME.columns[1:]
    }
    for part in ("Out-of-bag", f"{result['oob_score']:.1%}", "44.2%", "Confusion matrix", "[--no-header]", "--not-na"):
        assert part in text
    assert text.split("Leading features")[1].splitlines()[1].split()[0] == "bill_length_mm"
    assert not os.listdir()


def test_fit_gives_the_librarys_model_and_counts_rows_without_a_target(run, models):
    result = run("fit", PENGUINS, "--target", 6, "--trees", 40, "--json")
    known = FRAME.dropna(subset="body_mass_g")
    model = quickwood.RandomForestRegressor(40, oob_score=True, random_state=0)
    assert result["oob_score"] == model.fit(known.drop(columns="body_mass_g"), known["body_mass_g"]).oob_score_
    assert (result["task"], result["n_rows"], result["n_rows_without_target"]) == ("regression", 342, 2)
    np.testing.assert_allclose(
        read(run("predict", models["body_mass_g"], PENGUINS))["prediction"], model.predict(FRAME), 1e-13
    )


def test_flags_override_decisions(run):
    fit = ("fit", PENGUINS, "--trees", 30, "--json", "--target")
    assert run(*fit, "year")["task"] == "classification"
    assert run(*fit, "year", "--task", "regression")["task"] == "regression"
    result = run(*fit, "species", "--drop", "SEX", "--categorical", "year", "--voting", "hard", "--max-features", "1.0")
    kinds = {feature["name"]: feature["kind"] for feature in result["features"]}
    assert "sex" not in kinds and kinds["year"] == "category"
    assert (result["parameters"]["voting"], repr(result["parameters"]["max_features"])) == ("hard", "1.0")


def test_a_text_id_is_left_out_unless_it_is_asked_for(run):
    FRAME.assign(tag=[f"bird {number}" for number in range(344)]).to_csv("tagged.csv", index=False)
    fit = ("fit", "tagged.csv", "--target", "species", "--trees", 30, "--json")
    result = run(*fit)
    assert len(result["features"]) == 7 and "--categorical tag" in [note["flag"] for note in result["decisions"]]
    result = run(*fit, "--categorical", "tag")
    assert len(result["features"]) == 8 and "“tag” looks like an id" in result["warnings"][-1]


def test_tune_leaves_given_parameters_alone(run):
    result = run("fit", PENGUINS, "--target", "body_mass_g", "--trees", 30, "--tune", "--max-features", 2, "--json")
    members = result["tuning"].splitlines()[1:]
    assert result["parameters"]["max_features"] == 2 and all(", 2 features per node" in line for line in members)
    assert all("30 bagged" in line or "chains" in line for line in members) and result["oob_score"] > 0.8


def test_a_tuned_model_serves_every_command(run, capsys):
    fit = "fit", PENGUINS, "--target", "sex"
    assert "leaf size 4" in run(*fit, "--tune", "--effort", 1, "--min-samples-leaf", 4, "-o", "tuned.qw")
    assert "moves the log-odds" in run("explain", "tuned.qw", PENGUINS)
    assert run("evaluate", "tuned.qw", PENGUINS, "--json")["n_rows"] == FRAME.sex.count()
    assert len(read(run("predict", "tuned.qw", PENGUINS, "--interval", 0.9))) == len(FRAME)
    assert run("show", "tuned.qw", "--json")["estimator"] == "AutoForestClassifier"
    for flags, reason in (("--effort", 1), "needs --tune"), (("--tune", "--voting", "hard"), "for a plain forest"):
        assert status_of(*fit, *flags) != 0 and reason in capsys.readouterr().err


@pytest.mark.parametrize("flags", [("--group", "customer"), ("--time", "day"), ("--time", "day", "--drop", "day")])
def test_a_held_out_split_sees_through_repeated_customers_in_every_command(run, flags):
    random, who = np.random.default_rng(0), np.arange(150).repeat(4)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(who, "D")
    columns = {"customer": who, "day": days, "age": random.random(150)[who], "y": random.choice(["a", "b"], 150)[who]}
    pd.DataFrame(columns).to_csv("visits.csv", index=False)
    fitted = run("fit", "visits.csv", "--target", "y", "--trees", 30, *flags, "-o", "model", "--json")
    assert (fitted["oob_score"] > 0.9) == (flags[0] == "--time") and fitted["n_rows"] == 600
    assert (fitted["scored_on"], fitted["beats_baseline"]) == ("held-out", False)
    assert run("evaluate", "model", "visits.csv", "--json")["metrics"] == fitted["metrics"]
    visits = pd.DataFrame(columns)
    judged = assess(quickwood.load("model"), visits, visits["y"])
    assert judged.evaluation.to_json()["metrics"] == fitted["metrics"] and f"“{flags[1]}”" in judged.basis


def test_a_model_of_format_1_is_judged_by_the_groups_of_its_fit(run):
    random, who = np.random.default_rng(0), np.arange(150).repeat(4)
    visits = pd.DataFrame({"customer": who, "age": random.random(150)[who] + random.random(600) / 1e4})
    visits["y"] = random.choice(["a", "b"], 150)[who]
    visits.to_csv("visits.csv", index=False)
    model = quickwood.RandomForestClassifier(30, random_state=0).fit(visits[["age"]], visits["y"])
    model.recipe_, model.split_columns_ = '{"target": "y", "split_kind": "category"}', {"groups": "customer"}
    model.save("model")
    found = run("evaluate", "model", "visits.csv", "--json")
    assert (found["scored_on"], found["beats_baseline"]) == ("held-out", False)
    assert "Pass that column as groups=" in assess(model, visits, visits["y"]).doubts[0]


def test_predict_keeps_order_and_original_text_whatever_the_case_of_headers_and_levels(run, models):
    untidy = FRAME.assign(code=[f"{number:05}" for number in range(344)], island=" " + FRAME["island"].str.upper())
    untidy.rename(columns=str.title).iloc[:, ::-1].to_csv("untidy.csv", index=False, sep=";", decimal=",")
    result = read(run("predict", models["species"], "untidy.csv", "--keep", "code", "--proba"), dtype={"Code": str})
    model = quickwood.load(models["species"])
    assert list(result) == ["Code", "prediction", *(f"probability_{name}" for name in model.classes_)]
    assert result["Code"].tolist() == untidy["code"].tolist()
    assert result["prediction"].tolist() == model.predict(FRAME).tolist()
    np.testing.assert_allclose(result.iloc[:, 2:], model.predict_proba(FRAME), 1e-13)


def test_predict_writes_intervals_and_sets_to_parquet(run, models):
    for target, method in (("body_mass_g", "predict_interval"), ("species", "predict_set")):
        assert run("predict", models[target], PENGUINS, "--interval", 0.8, "-o", "out.parquet") == ""
        expected = getattr(quickwood.load(models[target]), method)(FRAME, 0.8)
        np.testing.assert_array_equal(pd.read_parquet("out.parquet").iloc[:, 1:], expected)


def test_a_threshold_applies_to_the_positive_class(run, models):
    for label, flags in (("male", []), ("female", ["--positive", "female"])):
        result = read(run("predict", models["sex"], PENGUINS, "--threshold", 0.2, "--proba", *flags))
        assert (result["prediction"] == label).equals(result[f"probability_{label}"] >= 0.2)


def test_missing_markers_of_the_fit_hold_in_later_commands(run, models):
    FRAME.to_csv("marked.csv", index=False, na_rep="-200")
    run("fit", "marked.csv", "--target", "body_mass_g", "--trees", 40, "--na", "-200", "-o", "model")
    assert run("predict", "model", "marked.csv") == run("predict", models["body_mass_g"], PENGUINS)


def test_text_from_the_data_stays_text(run):
    labels = ["=SUM(A1)", '@x,"y"\nz', "[bold]\x1b[2J"]
    X = pd.DataFrame({"+size\x1b]0;": np.arange(60) % 3, "note": ["-1.5", "-1+1", "-"] * 20, "y": labels * 20})
    X.to_csv("odd.csv", index=False)
    text = run("fit", "odd.csv", "--target", "y", "--categorical", "note", "--trees", 30, "-o", "model")
    text += run("show", "model", "--tree", 1) + run("explain", "model", "odd.csv")
    assert "\x1b" not in text and "[bold]\\x1b[2J" in text
    result = read(run("predict", "model", "odd.csv", "--keep", 1, "--keep", "note"), dtype=str)
    assert result.columns[0].startswith("'+size")
    assert result["note"][:3].tolist() == ["-1.5", "'-1+1", "-"]
    assert result["prediction"][:3].tolist() == [f"'{labels[0]}", f"'{labels[1]}", labels[2]]


@pytest.mark.parametrize("labels", [["no", "yes"], [0, 1], [False, True], [-1.0, 2.0], [0.5, 1.5]])
@pytest.mark.parametrize("write", ["to_csv", "to_parquet"])
def test_evaluate_tells_training_rows_from_new_ones_for_any_labels(run, labels, write):
    frame = FRAME.assign(sex=np.where(FRAME["sex"] == "male", *labels))
    getattr(frame[::2], write)("old", index=False), getattr(frame[1::2], write)("new", index=False)
    fitted = run("fit", "old", "--target", "sex", "--task", "classification", "--trees", 30, "-o", "model", "--json")
    old, new = (run("evaluate", "model", name, "--json") for name in ("old", "new"))
    assert (old["scored_on"], old["metrics"], new["scored_on"]) == ("out-of-bag", fitted["metrics"], "new")
    right = read(run("predict", "model", "new"))["prediction"] == frame["sex"][1::2].to_numpy()
    assert new["metrics"]["accuracy"]["value"] == right.mean()


def test_explain_adds_up_to_the_prediction(run, models):
    heading, *lines = run("explain", models["body_mass_g"], PENGUINS, "--rows", 200, "--top", 2).splitlines()[2:]
    prediction = quickwood.load(models["body_mass_g"]).predict(FRAME)[199]
    assert heading == f"Row 200: {prediction:,.0f}" and len(lines) == 4
    assert sum(float(line.split()[-1].replace(",", "")) for line in lines) == pytest.approx(prediction, abs=1)


def test_show_gives_the_schema_the_parameters_and_a_tree(run, models):
    about = run("show", models["species"], "--json", "--tree", 2)
    assert (about["target"], about["n_trees"], about["parameters"]["n_estimators"]) == ("species", 40, 40)
    assert about["features"][0] == {"name": "island", "kind": "category", "levels": ["Biscoe", "Dream", "Torgersen"]}
    assert about["tree"] in run("show", models["species"], "--tree", 2)


def test_exports_predict_as_the_model_does(run, models):
    onnxruntime, treelite = pytest.importorskip("onnxruntime"), pytest.importorskip("treelite")
    run("export", models["species"], "-o", "model.onnx")
    run("export", models["species"], "-o", "model.bin", "--format", "treelite")
    model = quickwood.load(models["species"])
    X, expected = encode(model, FRAME), model.predict_proba(FRAME)
    np.testing.assert_allclose(onnxruntime.InferenceSession("model.onnx").run(["probabilities"], {"X": X})[0], expected)
    np.testing.assert_allclose(treelite.gtil.predict(treelite.Model.deserialize("model.bin"), X)[:, 0], expected)


def test_an_export_may_take_float32_columns(run, models):
    said = run("export", models["species"], "-o", "model.onnx", "--dtype", "float32", "--inputs", "columns")
    assert "island" in said and "float32: a number" in said
    session = pytest.importorskip("onnxruntime").InferenceSession("model.onnx")
    singles = FRAME.astype(dict.fromkeys(FRAME.select_dtypes("number"), "float32"))
    feeds = {
        own.name: (singles[own.name].fillna("") if "string" in own.type else singles[own.name]).to_numpy()
        for own in session.get_inputs()
    }
    expected = quickwood.load(models["species"]).predict_proba(singles)
    np.testing.assert_allclose(session.run(["probabilities"], feeds)[0], expected, atol=1e-7)


def test_report_writes_the_verdict_of_the_fit(run, models):
    text = run("report", models["sex"], PENGUINS)
    verdict = run("evaluate", models["sex"], PENGUINS, "--json")["verdict"]
    assert verdict in text and verdict in Path("report.html").read_text("utf-8")
    assert "Left out 11 rows" in Path("report.html").read_text("utf-8")


@pytest.fixture(scope="module")
def scheduler():
    with pytest.importorskip("distributed").LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield ["--scheduler", cluster.scheduler_address]


def test_a_folder_of_parquet_files_gives_the_same_here_and_on_a_cluster(run, models, scheduler):
    os.mkdir("parts")
    for number in range(12):
        FRAME[number * 30 : number * 30 + 30].to_parquet(f"parts/part.{number}.parquet", index=False)
    flags = ("--keep", "bill_length_mm", "--proba", "--interval", 0.9)
    expected = read(run("predict", models["sex"], PENGUINS, *flags))
    for where in ([], scheduler):
        assert run("fit", "parts", "--target", "sex", "--trees", 40, "-o", "model", "--json", *where)["n_rows"] == 333
        assert read(run("predict", "model", "parts", *flags, *where)).equals(expected)


def test_a_cluster_reads_an_untidy_folder_as_this_machine_does(run, scheduler, monkeypatch):
    monkeypatch.setattr("quickwood.cli.cluster._PARTITION_BYTES", 1)  # a partition for each row group
    random, ends = np.random.default_rng(0), np.array(["0001-01-01", "2024-01-01", "9999-12-31"], "M8[us]")
    for number, folder in enumerate(["year=1/town=A", "year=2/town=B%20C", "year=2/town=D", "_temporary/0", ".hidden"]):
        until, late = random.integers(3, size=40), random.integers(9, size=40)
        columns = {
            "until": ends[until],
            "size": pa.array(pd.Categorical.from_codes(late % 3, ["low", "mid", "high"], ordered=True)),
            "code": pa.array(late % 2, mask=late < number),
            "tags": [[1]] * 40,
            "y": pa.array(10.0 * until + late + 5 * number, mask=late == 4),
        }
        Path("parts", folder).mkdir(parents=True)
        table = pa.table(columns | ({"late": 2**60 + late} if number else {}))
        pq.write_table(table, f"parts/{folder}/a.parquet", row_group_size=25, use_deprecated_int96_timestamps=True)
    answers = []
    for where in ([], scheduler):
        fitted = run("fit", "parts", "-t", "y", "--drop", "tags", "--trees", 40, "-o", "model", "--json", *where)
        assert [own["name"] for own in fitted["features"]] == ["until", "size", "code", "late", "year", "town"]
        predicted = run("predict", "model", "parts", "--keep", "until", "--keep", "town", *where)
        answers.append((fitted["oob_score"], predicted, run("predict", "model", "parts", *where)))
    assert answers[0] == answers[1] and len(read(predicted)) == 120 and "9999-12-31" in predicted
    fitted = run("fit", "parts", "-t", "y", "--drop", "tags", "--categorical", "year", "--json", *scheduler)
    assert [own["kind"] for own in fitted["features"][-2:]] == ["category", "category"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv -t y", "absent.csv"),
        ("fit data.csv", "--target"),
        ("fit data.csv -t speceis", "'species'"),
        ("fit data.csv -t 9", "1 to 8"),
        ("fit data.csv -t species --task regression", "needs numbers"),
        ("fit data.csv -t species --trees many", "--n-estimators must be"),
        ("fit data.csv -t body_mass_g --voting hard", "--voting is for classification"),
        ("fit data.csv -t species --time island", "holds text"),
        ("fit data.csv -t species --time body_mass_g", "empty in 2 rows"),
        ("fit data.csv -t species -o link.csv", "is an input"),
        ("fit data.csv -t species -o absent/model", "no folder"),
        ("predict data.csv data.csv", "Cannot load data.csv"),
        ("predict absent data.csv", "absent"),
        ("predict model data.csv -o model", "is an input"),
        ("predict model data.csv --threshold 0.5", "two classes"),
        ("predict model data.csv --interval 90", "below 1"),
        ("predict model data.csv --keep yaer", "'year'"),
        ("predict model faulty.csv -o earlier.csv", "'heavy'"),
        ("predict model header.csv -o earlier.csv", "no rows"),
        ("explain model data.csv --rows 345", "344 rows"),
        ("explain model data.csv --rows 1-99999999999", "at most 1,000"),
        ("evaluate model data.csv -t island", "is a feature"),
        ("report model data.csv -o data.csv", "is an input"),
        ("show model --tree 41", "1 to 40"),
        ("export model -o earlier.csv", "--format"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(run, models, capsys, command, message):
    Path("data.csv").write_text(PENGUINS.read_text())
    Path("faulty.csv").write_text(PENGUINS.read_text() + "Adelie,Dream,1,1,1,heavy,male,2009\n")
    FRAME[:0].to_csv("header.csv", index=False)
    Path("model").write_bytes(models["species"].read_bytes())
    Path("earlier.csv").write_text("precious")
    os.link("data.csv", "link.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    capsys.readouterr()
    assert status_of(*command.split()) in (1, 2)
    printed = capsys.readouterr()
    assert printed.out == "" and printed.err.startswith("Error: ") and printed.err.count("\n") == 1
    assert message in printed.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_real_process_reads_standard_input_and_is_quiet_off_a_terminal(run, models):
    done = python("-m", "quickwood", "predict", models["species"], "-", input=PENGUINS.read_text())
    assert (done.returncode, done.stderr, done.stdout) == (0, "", run("predict", models["species"], PENGUINS))


def test_warmup_compiles_what_a_wheel_carries(run, monkeypatch):
    code = usual.usual_code()
    name = next(name for name in code if name.startswith("draw_rows"))
    routine, variant = code[name]
    monkeypatch.setattr(usual, "usual_code", lambda: {name: code[name]})
    monkeypatch.setattr(routine, "entries", {})
    assert run("warmup") == "Ready: 1 routines\n"
    assert list(routine.entries) == [variant]


def test_help_imports_nothing_heavy():
    imports = python("-X", "importtime", "-m", "quickwood", "fit", "--help", check=True).stderr
    assert "typer" in imports and not any(name in imports for name in ("numpy", "numba", "pyarrow", "sklearn"))


def test_without_the_extra_the_command_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "typer", None)
    assert status_of("fit") == 1
    assert 'pip install "quickwood[cli]"' in capsys.readouterr().err


def test_reasons_are_streamed_and_equal_python_s(run, models):
    model = quickwood.load(models["sex"])
    for flags, output in (([], None), (["--threshold", 0.3], "male"), (["--positive", "female"], "female")):
        found = read(run("predict", models["sex"], PENGUINS, "--reasons", 2, *flags))
        expected = quickwood.inspection.reasons(model, FRAME, 2, output=output)
        assert list(found) == ["prediction", *expected] and found["reason_2"].tolist() == expected["reason_2"].tolist()
        assert np.allclose(found["reason_1_contribution"], expected["reason_1_contribution"])


def test_costs_give_one_threshold_in_every_command(run, models):
    costs = ["--cost-fp", 1, "--cost-fn", 8, "--positive", "male"]
    chosen = run("fit", PENGUINS, "-t", "sex", "--trees", 40, *costs, "--json")["threshold"]
    assert chosen == run("evaluate", models["sex"], PENGUINS, *costs, "--json")["threshold"] and chosen["value"] < 0.4
    assert f"predict --threshold {chosen['value']} --positive male" in run("evaluate", models["sex"], PENGUINS, *costs)
    by_value = run("predict", models["sex"], PENGUINS, "--threshold", chosen["value"])
    assert run("predict", models["sex"], PENGUINS, *costs) == by_value
    run("report", models["sex"], PENGUINS, *costs)
    assert f"<strong>{chosen['value']}</strong>" in Path("report.html").read_text("utf-8")
