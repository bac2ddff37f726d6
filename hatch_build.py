"""With QUICKWOOD_PREBUILD=host or all, a wheel carries machine code. docs/getting-started.md says what for."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SCOPE = os.environ.get("QUICKWOOD_PREBUILD", "")
# The code links to nothing of Python's, and to the C library only by name.
RELEASED_PLATFORMS = "manylinux_2_17_aarch64.manylinux_2_17_x86_64"


class PrebuildHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return self.metadata.core.dependencies if SCOPE else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not SCOPE or version == "editable":
            return
        if SCOPE not in ("host", "all"):
            raise ValueError(f'QUICKWOOD_PREBUILD must be "host" or "all", not "{SCOPE}".')
        self.code = tempfile.TemporaryDirectory()  # removed with this hook, once the wheel is written
        environment = os.environ | {"NUMBA_BOUNDSCHECK": "0", "PYTHONSAFEPATH": ""}
        command = [sys.executable, "-B", "-m", "quickwood.native.prebuild", self.code.name, SCOPE]
        # Not by PYTHONPATH: pip's isolation strikes the source off that, if it is also installed as editable.
        subprocess.run(command, cwd=Path(self.root, "src"), env=environment, check=True)
        build_data["force_include"][self.code.name] = "quickwood/native/prebuilt"
        platform = RELEASED_PLATFORMS if SCOPE == "all" else self.build_config.builder.get_best_matching_tag()
        build_data.update(pure_python=False, tag=f"py3-none-{platform.rpartition('-')[2]}")
