"""Prints each dependency that users install, pinned to its lower bound. One without a bound is an error."""

import tomllib
from pathlib import Path

FOR_DEVELOPERS = {"dev", "neighbours", "peers"}

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [own for name, own in project["optional-dependencies"].items() if name not in FOR_DEVELOPERS]
for requirements in [project["dependencies"], *extras]:
    for requirement in requirements:
        if requirement.startswith(f"{project['name']}["):
            continue
        if ">=" not in requirement:
            raise SystemExit(f"{requirement} has no lower bound in pyproject.toml.")
        print(requirement.replace(">=", "==", 1))
