"""Fixtures and gestures for the tests of the page.

They run in Chromium. IGRE_BROWSER=firefox uses Firefox ESR instead, which Playwright 1.60 can
drive and 1.66 cannot.

PYTEST_DONT_REWRITE, since tests import this module before they load it as a plugin.
"""

import os
import re
import shutil
import threading
from contextlib import contextmanager

import pytest
from helpers import photo
from playwright.sync_api import expect, sync_playwright
from serving import png, serving

from igre.server.jobs import Job

FIREFOX = os.environ.get("IGRE_BROWSER") == "firefox"
PHONE = {"width": 390, "height": 700}
THIS = "It\N{RIGHT SINGLE QUOTATION MARK}s this: "
CHOOSE_COPIES = """(field, copies) => {
  const chosen = new DataTransfer();
  for (const [path, hex] of copies) {
    const file = new File([Uint8Array.fromHex(hex)], path.split("/").at(-1));
    chosen.items.add(Object.defineProperty(file, "webkitRelativePath", { value: path }));
  }
  field.files = chosen.files;
  field.dispatchEvent(new Event("change"));
}"""
expect.set_options(timeout=20_000)


def launch(playwright):
    names = ("firefox-esr", "firefox") if FIREFOX else ("chromium", "chromium-browser")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"{names[0]} is not on PATH")
    if FIREFOX:
        camera = {"media.navigator.streams.fake": True, "media.navigator.permission.disabled": True}
        return playwright.firefox.launch(
            channel="moz-firefox", executable_path=program, firefox_user_prefs=camera
        )
    flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    return playwright.chromium.launch(executable_path=program, args=[*flags, "--disable-gpu"])


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def page(browser):
    """A page that must raise no error, break no policy, and load nothing from other hosts."""
    context = browser.new_context()
    page, faults = context.new_page(), []
    own = ("http://127.0.0.1:", "blob:")
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    page.on("dialog", lambda dialog: dialog.accept())
    yield page
    context.close()
    assert not faults


@pytest.fixture
def model_file(tmp_path):
    return tmp_path / "shop.igre"


@pytest.fixture
def server(model_file, tiny):
    with serving(model_file, tiny) as client:
        yield client


@pytest.fixture
def shop(page, server):
    """A server that knows red and green, with the page open."""
    server.teach("red")
    server.teach("green")
    page.goto(server.link)
    expect_classes(page, {"green": 12, "red": 12})
    return server


@pytest.fixture
def photo_file(tmp_path):
    def photo_file(colour, seed=99, name=None, draw=photo):
        file = tmp_path / (name or f"{colour}-{seed}.png")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(png(colour, seed, draw))
        return file

    return photo_file


@contextmanager
def lesson_held(monkeypatch):
    """Stop the next lesson after its third photo, until the block ends."""
    released, report = threading.Event(), Job.report

    def slowly(job, stage, done, total):
        report(job, stage, done, total)
        if (stage, done) == ("Embedding images", 3):
            released.wait(60)

    monkeypatch.setattr(Job, "report", slowly)
    try:
        yield
    finally:
        released.set()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def message(page, panel):
    return page.locator(f"#{panel} [role=status]")


def choose(page, panel, *paths):
    """Choose files, or one folder."""
    kind = "folder" if paths[0].is_dir() else "photos"
    field = page.locator(f"#{panel}-{kind}")
    if FIREFOX and kind == "folder":  # Playwright cannot give it one, so it gets copies
        files = (x for x in paths[0].rglob("*") if x.is_file())
        copies = [[x.relative_to(paths[0].parent).as_posix(), x.read_bytes().hex()] for x in files]
        field.evaluate(CHOOSE_COPIES, copies)
    else:
        field.set_input_files(paths)


def drop(page, panel, *paths):
    """Drag files or folders in from the desktop. Firefox cannot be made to, so it chooses them."""
    if FIREFOX:
        if any(path.is_dir() for path in paths):
            pytest.skip("a folder cannot be dropped in Firefox")
        return choose(page, panel, *paths)
    (title := page.locator(f"#{panel}-title")).scroll_into_view_if_needed()
    box, devtools = title.bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        event = {"type": kind, "x": box["x"] + 10, "y": box["y"] + 10, "data": data}
        devtools.send("Input.dispatchDragEvent", event)


def expect_classes(page, counts):
    rows = [re.compile(f"^{re.escape(name)}{count} photo") for name, count in counts.items()]
    expect(page.locator("#classes li")).to_have_text(rows)


def expect_names(page, panel, names):
    """Check the names in the fields of a panel's groups."""
    fields = page.locator(f"#{panel} .group input")
    expect(fields).to_have_count(len(names))
    for index, name in enumerate(names):
        expect(fields.nth(index)).to_have_value(name)


def tab_to(page, target, key="Tab"):
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press(key)
    raise AssertionError(f"The keyboard does not reach {target}")
