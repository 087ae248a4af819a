"""Writing a suggested command so that it can be pasted into the user's terminal."""

import re
import shlex
import sys


def quoted(*words: object) -> str:
    """The words as part of a command line, each quoted if this platform's shell needs it."""
    quote = _for_windows if sys.platform == "win32" else shlex.quote
    return " ".join(quote(str(word)) for word in words)


def _for_windows(word: str) -> str:
    """Double quotes, which cmd.exe and PowerShell share. cmd.exe would keep single ones."""
    if re.fullmatch(r"[\w.:\\/+-]+", word):
        return word
    if word.count("%") > 1:  # cmd.exe expands %NAME% even inside quotes
        return "^%".join(map(_for_windows, word.split("%")))
    # A backslash before a quotation mark would escape it.
    return '"' + re.sub(r'(\\+)("|\Z)', r"\1\1\2", word).replace('"', '""') + '"'
