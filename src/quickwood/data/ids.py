"""What a schema keeps of an id-like column, in place of all its values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

UNSEEN = -1  # the code of a level that training never saw


def digest_of(level: Any) -> int:
    """Equal numbers have equal digests, whatever their types."""
    is_whole = not isinstance(level, str) and level % 1 == 0
    return xxhash.xxh3_64_intdigest(ascii(int(level) if is_whole else level).encode())


@dataclass(frozen=True, eq=False)
class Ids:
    """The column's `levels` are only those that a split names."""

    n_levels: int  # that training had
    codes: np.ndarray  # int64, of the levels that are named
    digests: np.ndarray  # uint64, for every code, if a split takes the levels in a random order. Otherwise empty.
    is_text: bool


class IdCodes(dict[Any, int]):
    """The code of each level. Any other is found by its digest, or else counts as unseen."""

    def __init__(self, levels: list[Any], ids: Ids) -> None:
        super().__init__(zip(levels, ids.codes.tolist(), strict=True))
        self.is_text, self.by_digest = ids.is_text, {digest: code for code, digest in enumerate(ids.digests.tolist())}

    def __missing__(self, level: Any) -> int:
        if type(level) not in ((str,) if self.is_text else (int, float, bool)):
            raise KeyError(level)
        return self.find(level)

    def find(self, level: Any) -> int:
        return self.get(level, self.by_digest.get(digest_of(level), UNSEEN) if self.by_digest else UNSEEN)
