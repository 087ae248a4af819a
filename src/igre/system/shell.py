"""The user's shell: commands that can be pasted into it, and what Windows' shells leave undone."""

import glob
import re
import sys
from pathlib import Path


def quoted(*words: object) -> str:
    """The words as part of a command line, each quoted if this platform's shell needs it."""
    quote = _for_windows if sys.platform == "win32" else _for_unix
    return " ".join(quote(str(word)) for word in words)


def with_home(word: str) -> str:
    """An argument with the home folder for a leading `~\\`. A name such as "~5 mm" is kept."""
    is_short = sys.platform == "win32" and word.startswith(("~/", "~\\"))
    return str(Path.home() / word[2:]) if is_short else word


def expanded(paths: list[Path] | None) -> list[Path]:
    """The paths that arguments mean. On Windows, * and ? are left to the program.

    Brackets are not a pattern there, and a folder may well be called "batch [1]".
    """
    if sys.platform != "win32":
        return paths or []
    meant = []
    for path in paths or []:
        word = str(path).removesuffix('"')  # what is left of the end of "my photos\"
        is_pattern = "*" in word or "?" in word
        found = glob.glob(word.replace("[", "[[]")) if is_pattern else []  # noqa: PTH207
        meant += sorted(found) or [word]
    return [Path(word) for word in meant]


def _for_unix(word: str) -> str:
    return word if re.fullmatch(r"[\w.,:/@%=+-]+", word) else "'" + word.replace("'", r"'\''") + "'"


def _for_windows(word: str) -> str:
    """Double quotes, which cmd.exe and PowerShell share. cmd.exe would keep single ones."""
    if re.fullmatch(r"[\w.:\\/+-]+", word):
        return word
    if word.count("%") > 1:  # cmd.exe expands %NAME% even inside quotes
        return "^%".join(map(_for_windows, word.split("%")))
    # A backslash before a quotation mark would escape it.
    return '"' + re.sub(r'(\\+)("|\Z)', r"\1\1\2", word).replace('"', '""') + '"'
