"""Keeps machine code in files: those that came with the wheel, and those that this machine has compiled.

A file's name says what it was made from and for, and a checksum that it is whole. Neither times nor owners matter, and
processes need no lock: each writes a whole file at once, and two of one name are as good as each other.
"""

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

from quickwood.native.processors import Processor, host
from quickwood.support.files import replacing

_CHECKSUM_BYTES = 32


def _checksum(name: str, processor: Processor, code: bytes) -> bytes:
    return hashlib.sha256(f"{processor.label}/{name}".encode() + code).digest()


def write(folder: Path, processor: Processor, name: str, code: bytes) -> None:
    (folder / processor.label).mkdir(parents=True, exist_ok=True)
    with replacing(folder / processor.label / name) as path:
        path.write_bytes(_checksum(name, processor, code) + code)


def _read(folder: Any, name: str, processor: Processor) -> bytes | None:
    try:
        content = (folder / processor.label / name).read_bytes()
    except OSError:
        return None
    code = content[_CHECKSUM_BYTES:]
    return code if content[:_CHECKSUM_BYTES] == _checksum(name, processor, code) else None


def _candidates() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "quickwood")
    yield Path(__file__).with_name("__pycache__")
    usual = {"win32": "~/AppData/Local", "darwin": "~/Library/Caches"}.get(sys.platform, "~/.cache")
    if os.path.isabs(users := os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual)):
        yield Path(users, "quickwood")


def _can_write(folder: Path) -> bool:
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.exists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def folders() -> list[Path]:
    """Where to look, in order. The list ends with the first that can be written, if any can."""
    found = []
    for folder in _candidates():
        found.append(folder)
        if _can_write(folder / host().label):
            break
    return found


def find(name: str) -> bytes | None:
    """None if there is no such code, or if it is damaged."""
    if code := _read(resources.files(__package__) / "prebuilt", name, host().family):
        return code
    return next(filter(None, (_read(folder, name, host()) for folder in folders())), None)


def keep(name: str, code: bytes) -> None:
    with contextlib.suppress(OSError):  # nothing can be written, or the disk is full: the next process compiles again
        write(folders()[-1], host(), name, code)
