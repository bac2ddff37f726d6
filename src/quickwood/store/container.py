"""Named arrays in a safetensors file, with a format version and a checksum."""

import json
import mmap
import os
import stat
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import xxhash

from quickwood.files import replacing

FORMAT = 1
VERSION_KEY = "quickwood_format"
DTYPES = {"BOOL": np.dtype(bool)} | {
    f"{code[0].upper()}{8 * int(code[1])}": np.dtype(f"<{code}")
    for code in ("u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8")
}
_CODES = {dtype: code for code, dtype in DTYPES.items()}
_MOST_HEADER_BYTES = 100_000_000  # safetensors' own limit
Arrays = dict[str, np.ndarray]


def check_version(version: Any) -> None:
    if version != FORMAT:
        raise ValueError(f"it has format {version!r}, and this release reads format {FORMAT}. Upgrade quickwood")


def checksum_of(arrays: Arrays) -> np.ndarray:
    """Covers all that the header says of each array, and its bytes."""
    digest = xxhash.xxh3_64()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {_CODES[array.dtype]} {','.join(map(str, array.shape))}\n".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)


def write_arrays(path: str | os.PathLike[str], arrays: Arrays) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    content = safetensors.numpy.save(arrays | {"checksum": checksum_of(arrays)}, {VERSION_KEY: str(FORMAT)})
    with replacing(path) as temporary:
        temporary.write_bytes(content)


class MappedFile(mmap.mmap):
    """A file's own pages, which every process that maps it shares, and which change if it is written in place."""

    path: str
    status: os.stat_result
    digest: int

    def check_unchanged(self) -> None:
        """Kernels trust what was checked on loading. Replacing or deleting a file leaves its pages alone."""
        try:
            now, then = os.stat(self.path), self.status
        except OSError:
            return
        if (now.st_mtime_ns != then.st_mtime_ns or now.st_size != then.st_size) and os.path.samestat(now, then):
            if now.st_size != then.st_size or xxhash.xxh3_64_intdigest(self) != self.digest:
                raise ValueError(
                    f"{self.path} was overwritten in place while this model was using it. Load it again. "
                    "To update a file in use, call save, or rename a new file over it."
                )
            self.status = now


def mapped_file_of(array: Any) -> MappedFile | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, MappedFile) else None


def _content_of(path: Path, memory_map: bool) -> Any:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode) or status.st_size == 0:
        raise ValueError("it is empty, or is not a regular file")
    if not memory_map:
        return path.read_bytes()
    with path.open("rb") as file:
        content = MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
        content.path, content.status = str(path.resolve()), os.fstat(file.fileno())
    content.digest = xxhash.xxh3_64_intdigest(content)
    return content


def read_arrays(path: str | os.PathLike[str], memory_map: bool = True) -> Arrays:
    """Read-only views of the file. safetensors' own NumPy reader would copy them."""
    content = _content_of(Path(path), memory_map)
    start = 8 + int.from_bytes(content[:8], "little")
    if content[8:9] != b"{" or start > _MOST_HEADER_BYTES:
        raise ValueError("it is not a quickwood model file. If it is a pickle that you trust, use pickle or joblib")
    if start > len(content):
        raise ValueError("it is truncated")
    header = json.loads(content[8:start].decode())
    version = header.pop("__metadata__", {}).get(VERSION_KEY)
    if version is None:
        raise ValueError("it is a safetensors file, but not a quickwood model")
    check_version(FORMAT if version == str(FORMAT) else version)
    arrays, end = {}, 0
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        first, last = entry["data_offsets"]
        if start + last > len(content):
            raise ValueError("it is truncated")
        arrays[name] = array = np.ndarray(entry["shape"], DTYPES[entry["dtype"]], content, start + end)
        if first != end or last - first != array.nbytes:
            raise ValueError(f"the header misplaces the array {name!r}")
        end = last
    if start + end != len(content):
        raise ValueError("it has bytes after its last array")
    if not np.array_equal(arrays.pop("checksum"), checksum_of(arrays)):
        raise ValueError("its checksum does not match, so it has been altered or damaged")
    return arrays
