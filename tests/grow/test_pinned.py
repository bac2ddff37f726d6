"""A seed grows the forest that it has always grown: on every processor, and by every path."""

import json
from pathlib import Path

import forests
import pytest

from quickwood.grow import prepared, shortcuts

PINNED = json.loads(Path(__file__).with_name("pinned.json").read_text())
# Each turns a shortcut or a search path off, or sends far more nodes down one.
ROUTES = {
    "no comparing": {"most_compared_entries": 0, "most_compared_real_entries": 0, "most_compared_cuts": 0},
    "much comparing": {"most_compared_entries": 400, "most_compared_real_entries": 400},
    "no entries in lanes": {"most_cuts_across": 0},
    "few bins": {"most_bins": 16},
    "no twigs": {"most_in_twig": 0},
    "no twigs, previews or pairs": {"most_in_twig": 0, "previews": False, "splits_pairs": False},
    "no screen": {"most_screened_in_bins": 0, "fewest_for_histograms": 10**9},
    "screened in bins alone": {"most_screened_by_comparing": 0, "most_in_twig": 4},
    "many histograms": {"fewest_for_histograms": 16},
    "no room for keys": {"key_room": 0},
}


@pytest.mark.parametrize("name", forests.FITS)
def test_a_seed_grows_the_pinned_forest(name, monkeypatch):
    assert forests.digest(forests.fit(name)) == PINNED[name]
    for route, changes in ROUTES.items():
        monkeypatch.setattr(shortcuts, "SHORTCUTS", shortcuts.Shortcuts(**changes))
        assert forests.digest(forests.fit(name)) == PINNED[name], route


@pytest.mark.parametrize("name", ["gini, gaps", "entropy", "squares", "poisson"])
def test_sorting_every_bin_finds_what_the_bound_finds(name, monkeypatch):
    monkeypatch.setattr(shortcuts, "SHORTCUTS", shortcuts.Shortcuts(bounds_bins=False, most_screened_in_bins=0))
    assert forests.digest(forests.fit(name)) == PINNED[name]


@pytest.mark.parametrize("name", ["gini", "gini, levels", "squares, gaps"])
def test_ranks_may_be_read_by_row_or_by_column(name, monkeypatch):
    monkeypatch.setattr(prepared, "outgrows_cache", lambda _: True)
    for copies_by_rows in (True, False):
        monkeypatch.setattr(shortcuts, "SHORTCUTS", shortcuts.Shortcuts(previews=False, copies_by_rows=copies_by_rows))
        assert forests.digest(forests.fit(name)) == PINNED[name]
