"""The manual's examples run after their page's first install, and need no machine code that a wheel lacks."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from installs import with_only
from machine_code import ONLY_USUAL_CODE_RAN

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


@pytest.mark.parametrize("name", [name for name, text in PAGES.items() if "```python" in text])
def test_a_pages_examples_run(name, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = tmp_path / "page.py"
    examples = re.findall(r"^```python\n(.*?)^```", PAGES[name], re.DOTALL | re.MULTILINE)
    install = re.search(r"pip install ([^`&\n]+)", PAGES[name])
    script.write_text("\n".join([with_only(install[1] if install else "."), *examples, ONLY_USUAL_CODE_RAN]), "utf-8")
    run = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr[-3000:]


@pytest.mark.parametrize("name", PAGES)
def test_a_pages_links_lead_somewhere(name):
    folder = ROOT if name == "README.md" else ROOT / "docs"
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", PAGES[name]):
        assert (folder / target).exists()
