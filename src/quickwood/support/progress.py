"""Progress bars, on standard error."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def progress_bar(total: int | None, unit: str, shown: Any) -> Iterator[Callable[[int], None]]:
    """Gives a function that any thread may call to advance the bar.

    If `shown` is None, the bar appears only on a terminal, and only once the work has taken a second.
    """
    if shown is not None and not shown:
        yield lambda _: None
        return
    from tqdm import tqdm

    lock = threading.Lock()
    options: dict[str, Any] = {"disable": None, "delay": 1, "leave": False} if shown is None else {}
    with tqdm(total=total, unit=unit, **options) as bar:

        def advance(count: int) -> None:
            with lock:
                bar.update(count)

        yield advance
