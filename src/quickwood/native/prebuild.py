"""Compiles what a wheel carries: python -m quickwood.native.prebuild FOLDER host|all"""

import functools
import sys
from pathlib import Path

from quickwood.native import cache
from quickwood.native.compiler.pool import compile_all
from quickwood.native.processors import families, host
from quickwood.native.usual import usual_code


def _write(folder: Path, scope: str) -> None:
    """LLVM compiles for any processor, whatever it runs on, so one machine builds a whole release."""
    released = [family for machine in ("x86_64", "aarch64") for family in families(f"{machine}-unknown-linux-gnu")]
    jobs = {name: (routine.function, variant) for name, (routine, variant) in usual_code().items()}
    for family in released if scope == "all" else [host().family]:
        compile_all(jobs, family, functools.partial(cache.write, folder, family))


if __name__ == "__main__":
    _write(Path(sys.argv[1]), sys.argv[2])
