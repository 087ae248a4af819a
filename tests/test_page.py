"""The page, in headless Chromium."""

import re
import shutil

import pytest
from helpers import write_photos
from playwright.sync_api import expect, sync_playwright
from serving import png, serving

from igre import Classifier
from igre.server.limits import Limits

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*flags, "--disable-gpu"])


@pytest.fixture
def page(browser):
    """A page that must raise no error, break no policy, and load nothing from other hosts."""
    page, faults = browser.new_page(), []
    own = ("http://127.0.0.1:", "blob:")
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shop.igre"


@pytest.fixture
def server(path, tiny):
    with serving(path, tiny) as client:
        yield client


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def choose(page, name, paths):
    with page.expect_file_chooser() as chooser:
        button(page, name).click()
    chooser.value.set_files(paths)


def drop(page, selector, *paths):
    """Drag files or folders in from the desktop."""
    page.locator(selector).scroll_into_view_if_needed()
    box, devtools = page.locator(selector).bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        event = {"type": kind, "x": box["x"] + 20, "y": box["y"] + 20, "data": data}
        devtools.send("Input.dispatchDragEvent", event)


def upload(colour):
    return {"name": "photo.png", "mimeType": "image/png", "buffer": png(colour, 99)}


def expect_classes(page, counts):
    rows = [re.compile(f"^{re.escape(name)}{count} photo") for name, count in counts.items()]
    expect(page.locator("#classes li")).to_have_text(rows)


def test_from_an_empty_model_to_a_restart(page, path, tiny, photos):
    with serving(path, tiny) as server:
        page.goto(server.link)
        expect(page.locator("#guide")).to_contain_text("Start by teaching")
        expect(button(page, "Choose a photo")).to_be_disabled()

        choose(page, "Choose photos", sorted((photos / "red").iterdir()))
        button(page, "Teach 12 photos").click()
        expect(page.get_by_role("status")).to_contain_text("Type what the photos show")
        page.keyboard.type("Tomato\n")
        expect(page.locator("#guide")).to_contain_text("second class")
        choose(page, "Choose a folder", photos / "green")
        button(page, "Teach 12 photos").click()
        expect_classes(page, {"green": 12, "Tomato": 12})

        choose(page, "Choose a photo", upload("purple"))
        expect(page.locator("#answer")).to_have_text("Unknown")
        drop(page, "#try-drop", photos / "red" / "0.png")
        expect(page.locator("#answer")).to_have_text("Tomato")
        expect(page.locator("#bars bdi")).to_have_text(["Tomato", "green"])
        button(page, "It\N{RIGHT SINGLE QUOTATION MARK}s this: green").click()
        expect_classes(page, {"green": 13, "Tomato": 12})
        button(page, "Undo").click()
        expect_classes(page, {"green": 12, "Tomato": 12})

        page.get_by_label("What do the photos show?").fill("Webcam")
        button(page, "Use camera").click()
        for taken in range(1, 4):
            button(page, "Take photo").click()
            expect(page.locator("#thumbnails li")).to_have_count(taken)
        button(page, "Teach 3 photos").click()
        expect_classes(page, {"green": 12, "Tomato": 12, "Webcam": 3})
        button(page, "Point the camera").click()
        expect(page.locator("#bars bdi").first).to_have_text("Webcam")
        button(page, "Hold this picture").click()
        page.get_by_label("Something else?").fill("webcam ")
        button(page, "Teach this photo").click()
        expect_classes(page, {"green": 12, "Tomato": 12, "Webcam": 4})

        button(page, "Forget Tomato").click()
        button(page, "Cancel").click()
        button(page, "Forget green").click()
        button(page, "Forget").click()
        expect_classes(page, {"Tomato": 12, "Webcam": 4})

    with serving(path, tiny) as server:
        page.goto(server.link)
        expect_classes(page, {"Tomato": 12, "Webcam": 4})
        choose(page, "Choose a photo", upload("red"))
        expect(page.locator("#bars bdi").first).to_have_text("Tomato")
        with page.expect_download() as download:
            button(page, "Download model").click()
        assert download.value.path().read_bytes() == path.read_bytes()


def test_a_dropped_folder_is_one_lesson_without_its_clutter_or_bad_files(page, server, photos):
    server.teach("yellow")
    for name in (".DS_Store", "red/Thumbs.db", "red/._0.png", "notes.txt", "blue/broken.jpg"):
        (photos / name).write_text("not a photo")
    page.goto(server.link)
    drop(page, "#teach-drop", photos)
    button(page, "Teach 37 photos").click()
    expect(page.locator("#unreadable li")).to_have_text(["photos/blue/broken.jpg"])
    assert server.classes() == {"yellow": 12}
    button(page, "Teach the other 36 photos").click()
    expect_classes(page, {"blue": 12, "green": 12, "red": 12, "yellow": 12})
    button(page, "Undo").click()
    expect_classes(page, {"yellow": 12})


@pytest.mark.parametrize(
    ("layout", "reason"),
    [
        (["train/red/0.png", "test/red/0.png"], "parts of a data set"),
        (["Apple/red/0.png", "Apple/green/0.png"], "one class or several"),
        (["red/0.png", "loose.png"], "outside the class folders"),
    ],
)
def test_unclear_folders_are_taught_only_under_a_typed_name(page, server, tmp_path, layout, reason):
    for seed, name in enumerate(layout):
        (file := tmp_path / "unclear" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(png("red", seed))
    page.goto(server.link)
    drop(page, "#teach-drop", tmp_path / "unclear")
    expect(page.locator("#summary")).to_contain_text(reason)
    button(page, "Teach 2 photos").click()
    expect(page.get_by_role("status")).to_contain_text(reason)
    page.get_by_label("What do the photos show?").fill("Tomato")
    button(page, "Teach 2 photos").click()
    expect_classes(page, {"Tomato": 2})


def test_a_folder_over_the_limit_is_taught_in_parts(page, path, tiny, tmp_path):
    folder = write_photos(tmp_path / "many", ["red"], 130)  # browsers list 100 files at a time
    with serving(path, tiny, limits=Limits(images=100)) as server:
        page.goto(server.link)
        drop(page, "#teach-drop", folder / "red")
        button(page, "Teach 130 photos").click()
        expect_classes(page, {"red": 130})
    assert [one.classes for one in Classifier.load(path).lessons] == [{"red": 100}, {"red": 30}]


def test_the_keyboard_renames_and_undo_spares_a_later_change(page, server):
    server.teach("red")
    page.goto(server.link)
    expect_classes(page, {"red": 12})
    for _ in range(6):  # download, name, three ways to add photos, and the first of two to try one
        page.keyboard.press("Tab")
    expect(button(page, "Choose a photo")).to_be_focused()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.keyboard.type("fruit/../柠檬\n")
    expect_classes(page, {"fruit/../柠檬": 12})
    server.teach("green")
    button(page, "Undo").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("nothing was undone")
    assert server.classes() == {"fruit/../柠檬": 12, "green": 12}


def test_names_stay_text_and_fit_a_phone(page, server):
    names = ["__proto__", "<img src=x onerror=alert(1)>" + "W" * 200]
    server.teach("green", names[0])
    server.teach("red", names[1])
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(server.link)
    expect_classes(page, dict.fromkeys(names, 12))
    choose(page, "Choose a photo", upload("red"))
    expect(page.locator("#bars bdi")).to_have_text(names[::-1])
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_an_unknown_photo_can_start_a_class(page, server):
    server.teach("red")
    page.goto(server.link)
    choose(page, "Choose a photo", upload("purple"))
    expect(page.locator("#answer")).to_have_text("Unknown")
    page.get_by_label("Something else?").fill("Plum")
    button(page, "Teach this photo").click()
    expect(page.locator("#answer")).to_have_text("Plum")
    button(page, "Undo").click()
    expect(page.locator("#answer")).to_have_text("Unknown")


def test_a_read_only_page_works_from_the_link_with_its_token(page, server, path, tiny):
    server.teach("red")
    with serving(path, tiny, token="a&b+c", read_only=True) as guarded:
        page.goto(str(guarded.base_url))
        expect(page.get_by_role("alert")).to_contain_text("whole link")
        page.goto(guarded.link)
        choose(page, "Choose a photo", upload("red"))
        expect(page.locator("#bars bdi")).to_have_text(["red"])
        assert "token" not in page.url
        expect(page.get_by_role("button")).to_have_text(["Choose a photo", "Point the camera"])


def test_the_api_documentation_works_offline(page, server):
    page.goto(server.link + "docs")
    learn = page.locator("section", has=page.get_by_role("heading", name="POST /learn"))
    expect(learn).to_contain_text("images: list of file")
    expect(page.locator("main")).not_to_contain_text("undefined")
