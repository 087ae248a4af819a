"""JSON and arrays in one safetensors file, under a checksum.

The arrays are read and written in place. The safetensors library copies each of them twice, which
is a third of what a correction to a large model costs.
"""

import hashlib
import io
import json
from typing import IO, Any

import numpy as np
import xxhash

from igre.types import Arrays

MAX_HEADER_BYTES = 64 * 2**20
DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
)
"""What reading raises for contents that are not as they were written."""
_NAMES = {np.dtype(bool): "BOOL"} | {
    (one := np.dtype(code)): f"{one.kind.upper()}{8 * one.itemsize}" for code in "efdbhiqBHIQ"
}
_TYPES = {name: dtype for dtype, name in _NAMES.items()}


class ForeignError(ValueError):
    """The file is not one of igre's."""


def sealed(metadata: dict[str, Any], arrays: Arrays) -> tuple[str, list[memoryview]]:
    """The checksum of a file, and its bytes in pieces: the header and then each array."""
    # With the widest types first, every array is aligned.
    names = sorted(arrays, key=lambda name: (-arrays[name].itemsize, name))
    arrays = {name: np.asarray(arrays[name], order="C") for name in names}
    digest, end = _checksum(metadata, arrays), 0
    header: dict[str, Any] = {"__metadata__": {"igre": _compact(metadata | {"checksum": digest})}}
    for name, array in arrays.items():
        span = [end, end := end + array.nbytes]
        header[name] = {"dtype": _NAMES[array.dtype], "shape": array.shape, "data_offsets": span}
    text = _compact(header).encode()
    text += b" " * (-len(text) % 8)
    start = memoryview(len(text).to_bytes(8, "little") + text)
    return digest, [start, *(array.reshape(-1).view(np.uint8).data for array in arrays.values())]


def read_metadata(file: IO[bytes]) -> dict[str, Any]:
    """The JSON alone, unchecked."""
    return dict(json.loads(_read_header(file)["__metadata__"]["igre"]))


def read_arrays(file: IO[bytes], metadata: dict[str, Any]) -> Arrays:
    """The arrays, checked together with the file's JSON."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    layout = {name: one for name, one in _read_header(file).items() if name != "__metadata__"}
    content, arrays, end = np.empty(size - file.tell(), np.uint8), {}, 0
    file.readinto(content)  # type: ignore[attr-defined]
    for name, one in sorted(layout.items(), key=lambda item: item[1]["data_offsets"]):
        if one["data_offsets"][0] != end or one["data_offsets"][1] > len(content):
            raise ValueError(f"{name} is not where the header puts it")
        own = content[end : (end := one["data_offsets"][1])]
        arrays[name] = own.view(_TYPES[one["dtype"]]).reshape(one["shape"])
    stated = metadata["checksum"]
    if end != len(content) or stated != _checksum(metadata, arrays, is_old=len(stated) == 64):
        raise ValueError("its checksum does not match")
    return arrays


def _checksum(metadata: dict[str, Any], arrays: Arrays, is_old: bool = False) -> str:
    """The XXH3-128 of everything but the checksum, or the SHA-256 that version 1 has instead."""
    fields = {key: value for key, value in metadata.items() if key != "checksum"}
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    hasher = hashlib.sha256() if is_old else xxhash.xxh3_128()
    hasher.update(_compact([fields, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        hasher.update(arrays[name].reshape(-1).data)
    return hasher.hexdigest()


def _read_header(file: IO[bytes]) -> dict[str, Any]:
    size = int.from_bytes(file.read(8), "little")
    header = file.read(size if size <= MAX_HEADER_BYTES else 64)
    if b'"igre"' not in header:
        raise ForeignError
    return dict(json.loads(header))


def _compact(value: Any, sort_keys: bool = False) -> str:
    return json.dumps(value, sort_keys=sort_keys, separators=(",", ":"))
