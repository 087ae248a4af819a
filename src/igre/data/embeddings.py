"""Embeddings files: `.npz` with `embeddings`, and optionally `labels`, `names` and `backbone`."""

import json
import math
import re
import zipfile
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from igre.data.dataset import Embeddings, check_embeddings
from igre.data.names import class_names
from igre.errors import DataError
from igre.system.files import replacing
from igre.types import Arrays

MAX_BYTES = 16 * 2**30
# Real embeddings shrink a few times when zipped. A large array that shrinks far more is a bomb.
_SMALL_BYTES, _MAX_COMPRESSION = 2**28, 100
_ABSOLUTE = re.compile(r"([A-Za-z]:)?[/\\]")
_KEYS = ("embeddings", "labels", "backbone", "backbone_spec")


def read_embeddings(path: Path) -> Embeddings:
    """Read an embeddings file without running any code from it."""
    try:
        with zipfile.ZipFile(path) as archive:
            held = archive.namelist()
            arrays = {key: _read_array(archive, key) for key in _KEYS if f"{key}.npy" in held}
            with suppress(KeyError, ValueError):  # a user's own array of that name may be anything
                arrays["names"] = _read_array(archive, "names")
        backbone = _backbone(arrays)
    except Exception as error:  # zipfile, zlib and NumPy each have their own kinds
        raise DataError(
            f"{path} is not a usable embeddings file: {error}. Write it with `igre embed`, or "
            "with numpy.savez(file, embeddings=matrix, labels=list_of_strings)."
        ) from error
    if "embeddings" not in arrays:
        raise DataError(f"{path} has no array named 'embeddings'. Save the matrix under that name.")
    values = check_embeddings(arrays["embeddings"], str(path))
    labels = _labels(path, arrays["labels"], len(values)) if "labels" in arrays else None
    names = _names(arrays.get("names"), len(values))
    inputs = [name or f"{path}#{row}" for row, name in enumerate(names)]
    names = [name or f"{path.name}#{row}" for row, name in enumerate(names)]
    return Embeddings(values, labels, backbone, inputs, names=names)


def write_embeddings(path: Path, data: Embeddings) -> None:
    """Write an embeddings file, with the preprocessing and the digest of the weights."""
    arrays: dict[str, Any] = {"embeddings": data.values}
    if data.labels is not None:
        arrays["labels"] = data.labels
    if data.names or data.inputs:
        arrays["names"] = ["" if re.fullmatch(r"#\d+", x) else x for x in data.short_names()]
    if data.backbone is not None:
        arrays |= {"backbone": data.backbone["name"], "backbone_spec": json.dumps(data.backbone)}
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def _read_array(archive: zipfile.ZipFile, key: str) -> Any:
    entry = archive.getinfo(f"{key}.npy")
    with archive.open(entry) as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(file)
        if dtype.hasobject:
            raise ValueError(f"'{key}' holds pickled Python objects, which igre never loads")
        claimed = math.prod(shape) * max(dtype.itemsize, 1)
        if claimed > MAX_BYTES:
            raise ValueError(f"'{key}' is over the limit of {MAX_BYTES // 2**30} GiB")
        packed = min(entry.compress_size, Path(str(archive.filename)).stat().st_size)
        if claimed > min(entry.file_size, max(_SMALL_BYTES, _MAX_COMPRESSION * packed)):
            raise ValueError(f"'{key}' claims {claimed:,} bytes, more than the file can hold")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def _backbone(arrays: Arrays) -> dict[str, Any] | None:
    if "backbone_spec" in arrays:
        return dict(json.loads(arrays["backbone_spec"].item()))
    name = arrays["backbone"].astype(str).item() if "backbone" in arrays else ""
    return {"name": name} if name else None


def _names(names: Any, count: int) -> list[str]:
    """Each row's name, or "". Another program's absolute paths are cut to the files' names."""
    if names is None or names.shape != (count,) or names.dtype.kind not in "SU":
        return [""] * count
    if names.dtype.kind == "S":
        names = np.char.decode(names, "utf-8", "replace")
    return [PureWindowsPath(x).name if _ABSOLUTE.match(x) else x for x in names.tolist()]


def _labels(path: Path, labels: Any, count: int) -> list[str]:
    if labels.shape not in ((count,), (count, 1)):
        raise DataError(
            f"{path} has {count} embeddings but labels of shape {labels.shape}. Give one for each."
        )
    if labels.dtype.kind == "f":
        if len(odd := labels[~np.isfinite(labels) | (labels != np.rint(labels))]):
            raise DataError(f"{path} has the label {odd[0]}. Labels are text or whole numbers.")
        labels = labels.astype(np.int64)
    elif labels.dtype.kind == "S":
        labels = np.char.decode(labels, "utf-8", "surrogateescape")
    return class_names(labels.ravel().tolist())
