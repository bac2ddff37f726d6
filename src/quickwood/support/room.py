"""Refuses work that would not fit in memory, before the system ends the process for it."""

from pathlib import Path

import psutil

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_bytes() -> int:
    available = int(psutil.virtual_memory().available)
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        return min(available, int(limit) - psutil.Process().memory_info().rss)
    return available


def check_room(n_bytes: float, what: str, remedy: str) -> None:
    if n_bytes > (available := available_bytes()):
        raise MemoryError(
            f"{what} would need about {n_bytes / 1e9:.3g} GB, but {available / 1e9:.3g} GB is available. {remedy}"
        )
