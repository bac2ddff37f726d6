"""Named arrays in a safetensors file, with a format version and a checksum."""

import json
import math
import mmap
import os
import stat
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from quickwood.store.refusals import refusing, require
from quickwood.support.files import replacing

FORMAT, _READABLE = "2", ("1", "2")
VERSION_KEY = "quickwood_format"
DTYPES = {"BOOL": np.dtype(bool)} | {
    f"{code[0].upper()}{8 * int(code[1])}": np.dtype(f"<{code}")
    for code in ("u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8")
}
_CODES = {dtype: code for code, dtype in DTYPES.items()}
_MOST_HEADER_BYTES = 100_000_000  # safetensors' own limit
_MOST_DIMENSIONS = 64  # NumPy's
Arrays = dict[str, np.ndarray]


def check_version(version: Any) -> None:
    message = f"it has format {version!r:.20}, and this release reads up to {FORMAT!r}. Upgrade quickwood"
    require(version in _READABLE, message)


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def checksum_of(arrays: Arrays) -> np.ndarray:
    """Covers all that the header says of each array, and its bytes."""
    digest = xxhash.xxh3_64()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {_CODES[array.dtype]} {','.join(map(str, array.shape))}\n".encode())
        digest.update(_bytes_of(array))
    return np.frombuffer(digest.digest(), np.uint8)


def write_arrays(path: str | os.PathLike[str], arrays: Arrays, version: str = FORMAT) -> None:
    """Straight from the arrays' memory. safetensors' own writer would copy them, and aborts if it cannot."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    arrays["checksum"] = checksum_of(arrays)
    names, end = sorted(arrays, key=lambda name: (-arrays[name].itemsize, name)), 0  # which aligns each
    header: dict[str, Any] = {"__metadata__": {VERSION_KEY: version}}
    for name in names:
        offsets = [end, end := end + arrays[name].nbytes]
        header[name] = {"dtype": _CODES[arrays[name].dtype], "shape": arrays[name].shape, "data_offsets": offsets}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines([len(text).to_bytes(8, "little"), text, *(_bytes_of(arrays[name]) for name in names)])


class MappedFile(mmap.mmap):
    """A file's own pages, which every process that maps it shares, and which change if it is written in place."""

    path: str
    status: os.stat_result
    identity: bytes  # the header and the checksum, as they were on loading

    def check_unchanged(self) -> None:
        """Kernels trust what was checked on loading. Replacing or deleting a file leaves its pages alone."""
        try:
            now, then = os.stat(self.path), self.status
        except OSError:
            return
        if (now.st_mtime_ns != then.st_mtime_ns or now.st_size != then.st_size) and os.path.samestat(now, then):
            if now.st_size != then.st_size or not self._is_intact():
                raise ValueError(
                    f"{self.path} was overwritten in place while this model was using it. Load it again. "
                    "To update a file in use, call save, or rename a new file over it."
                )
            self.status = now

    def _is_intact(self) -> bool:
        try:
            with refusing("read the file again"):
                return _parse(self)[2] == self.identity
        except ValueError:
            return False


def mapped_file_of(array: Any) -> MappedFile | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, MappedFile) else None


def read_arrays(path: str | os.PathLike[str], memory_map: bool = False) -> tuple[Arrays, str]:
    """Read-only views of one copy of the file, or of the file itself, and its format."""
    status = os.stat(path)
    require(stat.S_ISREG(status.st_mode) and status.st_size, "it is empty, or is not a regular file")
    if not memory_map:
        return _parse(Path(path).read_bytes())[:2]
    with open(path, "rb") as file:
        content = MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
        content.path, content.status = os.path.realpath(path), os.fstat(file.fileno())
    arrays, version, content.identity = _parse(content)
    return arrays, version


def _parse(content: Any) -> tuple[Arrays, str, bytes]:
    """The arrays, the format, and the header followed by the checksum."""
    start = 8 + int.from_bytes(content[:8], "little")
    is_safetensors = content[8:9] == b"{" and start <= _MOST_HEADER_BYTES
    require(is_safetensors, "it is not a quickwood model file. If it is a pickle that you trust, use pickle or joblib")
    require(start <= len(content), "it is truncated")
    header = json.loads(content[8:start].decode())
    version = header.pop("__metadata__", {}).get(VERSION_KEY)
    require(version is not None, "it is a safetensors file, but not a quickwood model")
    check_version(version)
    arrays, end = {}, 0
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        (first, last), shape, dtype = entry["data_offsets"], entry["shape"], DTYPES[entry["dtype"]]
        require(start + last <= len(content), "it is truncated")
        is_in_place = first == end and len(shape) <= _MOST_DIMENSIONS and min(shape, default=0) >= 0
        require(is_in_place and last - first == math.prod(shape) * dtype.itemsize, f"the header misplaces {name!r:.80}")
        arrays[name], end = np.ndarray(shape, dtype, content, start + first), last
    require(start + end == len(content), "it has bytes after its last array")
    checksum = arrays.pop("checksum").tobytes()
    require(checksum == checksum_of(arrays).tobytes(), "its checksum does not match, so it has been altered or damaged")
    return arrays, version, content[:start] + checksum
