"""What the name of a file or folder says about it."""

import re
from collections import defaultdict
from collections.abc import Collection

# What systems and tools leave behind. Pictures in these are copies, icons or already deleted.
_LITTER = re.compile(
    r"\._.*|\.ds_store|__macosx|icon\r|\.spotlight-v100|\.fseventsd|\.temporaryitems"
    r"|\.documentrevisions-v100|\.appledouble|\.trash(es|-\d+)?"
    r"|(eh)?thumbs\.db|desktop\.ini|\$recycle\.bin|recycler|system volume information|~\$.*"
    r"|lost\+found|@eadir|#recycle|\.@__thumb|\.thumbnails|\.dtrash|\.dropbox\.cache"
    r"|\.git|\.hg|\.svn|\.dvc|\.ipynb_checkpoints|__pycache__|\.venv|\.idea|\.vscode",
    re.IGNORECASE | re.DOTALL,
)
_SIDE_FILE = re.compile(
    r".*\.(txt|md|jsonl?|xml|csv|tsv|ya?ml|xmp|aae|ini|log|py|ipynb|npz)|license|readme",
    re.IGNORECASE | re.DOTALL,
)
_RAW = "3fr|arw|cr2|cr3|crw|dcr|dng|erf|iiq|kdc|mos|mrw|nef|nrw|orf|pef|raf|rw2|rwl|sr2|srf|srw|x3f"
_MEDIA = (
    "jpe?g|jfif|mpo|png|webp|bmp|gif|tiff?|hei[cf]|hif|avif|p[bgp]m|jxl|jp2|psd|"
    f"mp4|mov|avi|mkv|m4v|mts|zip|{_RAW}"
)
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= {"val": "val", "valid": "val", "validation": "val"}
_FILLERS = {"image", "images", "img", "imgs", "photos", "data", "set", "dataset"}


def is_litter(name: str) -> bool:
    """Whether nobody would miss this file or folder."""
    return bool(_LITTER.fullmatch(name))


def is_side_file(name: str) -> bool:
    """Whether this is text or the like, which often lies beside photos."""
    return bool(_SIDE_FILE.fullmatch(name))


def is_media(name: str) -> bool:
    """Whether this is named as a photo, a video or a zip is, readable or not."""
    return bool(re.search(rf"\.({_MEDIA})\Z", name, re.IGNORECASE))


def is_raw(name: str) -> bool:
    """Whether this is named as a camera's raw photo is."""
    return bool(re.search(rf"\.({_RAW})\Z", name, re.IGNORECASE))


def split_of(name: str) -> str | None:
    """The split that a name such as `train_images` speaks of: "train", "test" or "val"."""
    return next((_SPLITS[word] for word in _words(name) if word in _SPLITS), None)


def splits_among(names: Collection[str], parents: Collection[str] = ()) -> list[str]:
    """The folders that are splits of a data set. `parents` are those that hold folders.

    Splits are named alike, as `seg_train` and `seg_test` are, and "test tube" and "train station"
    are not. One folder of images named "train" is a class, as in CIFAR-100.
    """
    alike = defaultdict(list)
    for name in sorted(filter(split_of, names)):
        rest = tuple(word for word in _words(name) if word not in _SPLITS and word not in _FILLERS)
        alike[rest].append(name)
    for rest, group in alike.items():
        if len(set(map(split_of, group))) > 1 or (not rest and any(x in parents for x in group)):
            return group
    return []


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z]|(?:set|data|images)\b)", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.casefold())
