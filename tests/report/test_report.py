"""The HTML report: its content, and how a real browser shows it."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from quickwood import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from quickwood.inspection import partial_dependence
from quickwood.report import report

MARKUP = "<script>alert(1)</script><b>$\\frac{$"
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
PROBE = """<iframe src="report.html" width="{width}"></iframe><pre></pre><script>
onload = () => {{
  const page = frames[0].document;
  document.querySelector("pre").textContent = JSON.stringify({{
    images: [...page.images].map(image => image.naturalWidth),
    injected: page.querySelectorAll("script, b").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    text: page.body.innerText,
  }});
}};
</script>"""


def table(n_rows=300, seed=0):
    random = np.random.default_rng(seed)
    size, kind = random.normal(size=n_rows), random.choice([MARKUP, "_plain", "東京\x1b"], n_rows)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(300, size=n_rows), "D")
    X = pd.DataFrame({"size": np.where(random.random(n_rows) < 0.05, np.nan, size), MARKUP: kind, "day": days})
    return X, size + (kind == MARKUP) + random.normal(size=n_rows) / 2


def chart_texts(page):
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page.html)
    return ["".join(ElementTree.fromstring(base64.b64decode(image)).itertext()) for image in images]


@pytest.fixture(scope="module")
def classified():
    X, y = table()
    labels = pd.Series(np.where(y > 1, MARKUP, "other"), name=MARKUP)
    model = RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, labels)
    return model, report(model, X, labels)


def test_a_classifiers_report_has_every_part_and_the_out_of_bag_score(classified):
    model, page = classified
    assert f"right for {model.oob_score_:.1%}" in page.verdict
    for part in ("Confusion matrix", "ROC", "Precision and recall", "Calibration", "Choosing a threshold"):
        assert part in page.html
    for part in ("Feature importance", "Partial dependence", "The worst rows", "Out-of-bag error by number of trees"):
        assert part in page.html


def test_text_from_the_data_stays_text_and_nothing_is_fetched(classified):
    _, page = classified
    assert "<script" not in page.html and "\x1b" not in page.html and not re.search("https?:", page.html)
    assert any(MARKUP in text and "東京\\x1b" in text for text in chart_texts(page))


def test_a_notebook_gets_the_page_in_a_frame(classified):
    _, page = classified
    assert (
        html.unescape(re.fullmatch(r'<iframe sandbox [^<>]*srcdoc="([^"]*)"></iframe>', page._repr_html_())[1])
        == page.html
    )


def test_a_regressors_report_on_new_rows_names_the_worst_one(tmp_path):
    (X, y), (new_X, new_y) = table(), table(200, seed=1)
    model = RandomForestRegressor(40, oob_score=True, random_state=0).fit(X, y)
    new_y[57] += 6
    page = report(model, new_X, new_y, tmp_path / "report.html", target="price")
    assert (tmp_path / "report.html").read_text("utf-8") == page.html
    assert f"{model.score(new_X, new_y):.0%} of the variation" in page.verdict
    assert re.search(r"The worst rows.*?<tr><th>(\d+)</th>", page.html, re.DOTALL)[1] == "57"
    assert "Predicting price" in page.html and "Asked for" in page.html and "Out-of-bag error by" not in page.html


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_arrays_single_trees_and_constant_targets_have_a_report(form):
    X = np.random.default_rng(0).random((60, 3))
    model = DecisionTreeRegressor(max_depth=2).fit(form(X[:50]), X[:50, 0])
    page = report(model, form(X[50:]), np.ones(10))
    assert "gives no intervals" in page.html and "no telling" in page.verdict and ">nan<" not in page.html


@pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")
@pytest.mark.parametrize("width", [1000, 380])
def test_chromium_draws_every_chart_and_runs_nothing(classified, tmp_path, width):
    classified[1].save(tmp_path / "report.html")
    (tmp_path / "probe.html").write_text(PROBE.format(width=width))
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--allow-file-access-from-files"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        BROWSER,
        *flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (tmp_path / "probe.html").as_uri(),
    ]
    dumped = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.+?)</pre>", dumped, re.DOTALL)[1]))
    assert len(seen["images"]) == 7 and all(seen["images"])
    assert (seen["injected"], seen["overflow"]) == (0, 0)
    assert f"Predicting {MARKUP}" in seen["text"]


@pytest.mark.parametrize("ends", [("0001-01-01", "9999-12-31"), ("2020-01-01", "9999-12-31"), ("9999-12-31",) * 2])
def test_dates_at_the_ends_of_the_calendar_are_drawn(ends, tmp_path):
    y = np.arange(60) % 2
    X = pd.DataFrame({"until": np.array(ends, "M8[us]")[y], "size": np.arange(60.0)})
    model = RandomForestRegressor(20, random_state=0).fit(X, y)
    assert "until" in report(model, X, y).html
    for features in ("until", ["size", "until"]):
        partial_dependence(model, X, features).plot().savefig(tmp_path / "plot.svg")
