"""The documentation's examples run, and what it names exists."""

import re
from dataclasses import fields
from pathlib import Path

import pytest
from helpers import photo, write_photos

from igre.generators.abp_settings import PRESETS, AbpSettings
from igre.generators.factor import FactorSettings
from igre.heads.replay import ReplaySettings

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [*ROOT.glob("*.md"), *ROOT.glob("[bd]*/*.md")]
}


def test_the_python_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("igre.backbones.choice.DEFAULT_BACKBONE", "small")
    write_photos(tmp_path / "photos" / "monday", ["red", "blue"], 10)
    for name, colour in {"lime.jpg": "green", "a.jpg": "red", "photo.jpg": "green"}.items():
        photo(colour, 20).save(name, "PNG")  # JPEG would smooth the noise, unlike the lesson
    for page in (ROOT / "docs" / "python.md", ROOT / "README.md"):
        exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)), {})
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["red", "Lime"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (page.parent / target).resolve() if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", PAGES.get(path, ""), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
        assert not anchor or anchor in anchors, f"{target}#{anchor}"


def test_the_tests_that_method_md_names_exist():
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/test_*.py"))
    named = re.findall(r"\b(test_\w+)`", PAGES[ROOT / "docs" / "method.md"])
    assert named and all(f"def {name}(" in tests for name in named)


def test_every_setting_is_documented_with_its_default():
    page = PAGES[ROOT / "docs" / "settings.md"]
    for field in (*fields(AbpSettings), *fields(FactorSettings), *fields(ReplaySettings)):
        default = "auto" if field.default is None else str(field.default).lower()
        assert f"| `{field.name}` | {default} |" in page
    assert all(f"`{preset}`" in page for preset in PRESETS)
