"""A seed grows the forest that it has always grown, on every processor."""

import json
from pathlib import Path

import forests
import pytest

PINNED = json.loads(Path(__file__).with_name("pinned.json").read_text())


@pytest.mark.parametrize("name", forests.FITS)
def test_a_seed_grows_the_pinned_forest(name):
    assert forests.digest(forests.fit(name)) == PINNED[name]
