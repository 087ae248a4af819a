"""Fixtures that all tests share."""

import json
import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest
from helpers import COLOURS, write_photos
from hypothesis import settings
from tiny_backbone import write_tiny

from igre import IgreError
from igre.cli import main

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

# The page's tests cannot even be imported without Playwright.
collect_ignore_glob = [] if find_spec("playwright") else ["test_page*.py"]

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """On a plain install, skip a test at the point where igre asks for PyTorch.

    What must work without it is held by test_base_install.py, where nothing is excused.
    """
    try:
        return (yield)
    except (IgreError, AssertionError) as error:
        need = re.search(r"[\w ]+ needs the \\?'torch\\?' extra", str(error))
        if not need or find_spec("torch") or item.path.name == "test_base_install.py":
            raise
        pytest.skip(need[0].strip())


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """A backbone cache of the tests' own. Set IGRE_CACHE to keep one between runs."""
    return Path(os.environ.setdefault("IGRE_CACHE", str(tmp_path_factory.mktemp("cache"))))


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty backbone cache."""
    monkeypatch.setenv("IGRE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def shared():
    """Real data, which is not part of the repository."""
    if not SHARED.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, cache):
    """The folder of a small backbone with random weights, which tells colours apart."""
    return write_tiny(tmp_path_factory.mktemp("tiny-backbone"))


@pytest.fixture
def photos(tmp_path):
    """A folder with twelve photos of each of red, green and blue."""
    return write_photos(tmp_path / "photos", list(COLOURS)[:3], 12)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(capsys):
    """Run the command in this process, and check its exit status."""

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        outcome = Outcome(stop.value.code, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run
