"""Makes warnings point at the user's own line."""

import inspect


def outside_package() -> int:
    """The `stacklevel` of the nearest caller that is not part of quickwood."""
    frame, level = inspect.currentframe(), 0
    while frame is not None and frame.f_globals.get("__name__", "").startswith("quickwood."):
        frame, level = frame.f_back, level + 1
    return level
