"""JSON and arrays in one safetensors file, under a checksum."""

import hashlib
import json
from typing import IO, Any

import numpy as np
import safetensors
import safetensors.numpy

from igre.types import Arrays

MAX_HEADER_BYTES = 64 * 2**20
DAMAGE = (
    safetensors.SafetensorError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
)
"""What reading raises for contents that are not as they were written."""


class ForeignError(ValueError):
    """The file is not one of igre's."""


def sealed(metadata: dict[str, Any], arrays: Arrays) -> tuple[str, bytes]:
    """The checksum and the bytes of a file."""
    # safetensors writes an array's memory as it lies, which scrambles a transposed one.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    digest = checksum(metadata, arrays)
    text = json.dumps(metadata | {"checksum": digest}, separators=(",", ":"))
    return digest, safetensors.numpy.save(arrays, {"igre": text})


def read_metadata(file: IO[bytes]) -> dict[str, Any]:
    """The JSON alone, unchecked."""
    size = int.from_bytes(file.read(8), "little")
    header = file.read(size if size <= MAX_HEADER_BYTES else 64)
    if b'"igre"' not in header:
        raise ForeignError
    return dict(json.loads(json.loads(header)["__metadata__"]["igre"]))


def read_arrays(file: IO[bytes], metadata: dict[str, Any]) -> Arrays:
    """The arrays, checked together with the file's JSON."""
    file.seek(0)
    arrays = safetensors.numpy.load(file.read())
    if metadata["checksum"] != checksum(metadata, arrays):
        raise ValueError("its checksum does not match")
    return arrays


def checksum(metadata: dict[str, Any], arrays: Arrays) -> str:
    """The SHA-256 of everything but the checksum itself."""
    fields = {key: value for key, value in metadata.items() if key != "checksum"}
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    text = json.dumps([fields, layout], sort_keys=True, separators=(",", ":"))
    hasher = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        hasher.update(arrays[name].reshape(-1).data)
    return hasher.hexdigest()
