"""The page's Teach and Sort panels: every photo is taught under the name that is shown."""

import itertools

import pillow_heif
import pytest
from browsing import (
    FIREFOX,
    button,
    choose,
    drop,
    expect_classes,
    expect_names,
    lesson_held,
    message,
    tab_to,
)
from helpers import photo, write_photos
from playwright.sync_api import expect
from serving import scene, serving

from igre.server.limits import Limits

pytest_plugins = ["browsing"]


def test_a_folder_added_during_a_lesson_keeps_its_name(page, shop, photos, tmp_path, monkeypatch):
    page.get_by_label("What do the photos show?").fill("Pink")
    choose(page, "teach", photos / "blue")
    with lesson_held(monkeypatch):
        button(page, "Teach 12 photos").click()
        expect(page.locator("#teach .work")).to_contain_text("Teaching 12 photos of “Pink”")
        choose(page, "teach", write_photos(tmp_path, ["yellow"], 5) / "yellow")
        expect_names(page, "teach", ["yellow"])
        expect(button(page, "Teach 5 photos")).to_be_disabled()
    expect(message(page, "teach")).to_contain_text("Learned 12 photos of “Pink”.")
    expect_names(page, "teach", ["yellow"])
    button(page, "Teach 5 photos").click()
    expect_classes(page, {"green": 12, "Pink": 12, "red": 12, "yellow": 5})


def test_a_typed_name_does_not_merge_class_folders(page, server, photos):
    page.goto(server.link)
    page.get_by_label("What do the photos show?").fill("Left over")
    choose(page, "teach", photos)
    expect_names(page, "teach", ["blue", "green", "red"])
    page.get_by_label("From the folder “blue”").fill("Sky")
    button(page, "Teach 36 photos in 3 groups").click()
    expect_classes(page, {"green": 12, "red": 12, "Sky": 12})
    button(page, "Undo").click()
    expect_classes(page, {})


def test_photos_are_added_once_and_any_can_be_removed(page, server, tmp_path, photo_file):
    files = sorted((write_photos(tmp_path, ["red"], 20) / "red").iterdir())
    page.goto(server.link)
    choose(page, "teach", *files)
    expect(button(page, "Teach 20 photos")).to_be_visible()
    namesake = photo_file("green", name="elsewhere/0.png")
    choose(page, "teach", *files[1:6], namesake)
    expect(message(page, "teach")).to_contain_text("5 photos had been added already")
    button(page, "Show all 21 photos").click()
    for name in ("1.png", "19.png"):
        button(page, f"Remove {name}").click()
    expect(page.locator("#teach .tile")).to_have_count(19)
    server.teach("red", count=4, seed=2)
    page.get_by_label("What do the photos show?").fill("red")
    button(page, "Teach 19 photos").click()
    expect(message(page, "teach")).to_contain_text("Skipped 4 photos")


@pytest.mark.skipif(FIREFOX, reason="Playwright's double click is two single clicks in Firefox")
def test_a_double_click_removes_one_photo_and_the_name_outlasts_the_last(page, server, photo_file):
    page.goto(server.link)
    page.get_by_label("What do the photos show?").fill("Tomato")
    choose(page, "teach", photo_file("red", 1), photo_file("red", 2))
    button(page, "Remove red-1.png").dblclick(delay=50)
    button(page, "Remove red-2.png").click()
    expect(page.locator("#teach .tile")).to_have_count(0)
    expect_names(page, "teach", ["Tomato"])


def test_what_a_dropped_folder_leaves_out_is_named(page, server, photos, photo_file):
    for name in (".DS_Store", "red/Thumbs.db", "red/.IMG_1.jpg.icloud", "blue/broken.jpg"):
        (photos / name).write_text("not a photo")
    photo_file("red", name="photos/.hidden/1.png")
    (photos / "empty").mkdir()
    page.goto(server.link)
    drop(page, "teach", photos)
    expect(lines := page.locator("#teach .left-out li")).to_have_count(3)
    for words in ("iCloud", "photos/.hidden/1.png: hidden", "empty folder photos/empty"):
        expect(lines.filter(has_text=words)).to_have_count(1)
    button(page, "Teach 37 photos in 3 groups").click()
    expect(lines.first).to_contain_text("photos/blue/broken.jpg: not an image")
    assert server.classes() == {}
    button(page, "Teach 36 photos in 3 groups").click()
    expect_classes(page, {"blue": 12, "green": 12, "red": 12})
    expect(page.locator(".bad, .left-out")).to_have_count(0)
    expect(message(page, "teach")).to_contain_text("Left out (4)")


def test_a_file_that_has_moved_is_named_and_the_rest_are_offered(page, server, photos):
    page.goto(server.link)
    choose(page, "teach", *(photos / "red").iterdir())
    page.get_by_label("What do the photos show?").fill("red")
    expect(button(page, "Teach 12 photos")).to_be_visible()
    (photos / "red" / "7.png").rename(photos / "7.png")
    button(page, "Teach 12 photos").click()
    expect(page.locator("#teach .left-out li")).to_contain_text(["7.png: moved"])
    expect(message(page, "teach")).to_contain_text("the other 11 photos")
    button(page, "Teach 11 photos").click()
    expect_classes(page, {"red": 11})


def test_the_user_settles_unclear_folders(page, server, photo_file, tmp_path):
    for seed, folder in enumerate(["train/Apple/red", "train/Apple/green", "train/Pear", "test/x"]):
        photo_file("red", seed, f"set/{folder}/0.png")
    page.goto(server.link)
    choose(page, "teach", tmp_path / "set")
    expect(page.get_by_role("dialog")).to_contain_text("splits of a data set")
    button(page, "Only set/train").click()
    button(page, "2 classes: Apple, Pear").click()
    expect_names(page, "teach", ["Apple", "Pear"])
    button(page, "Clear").click()
    choose(page, "teach", tmp_path / "set")
    button(page, "They are all one class").click()
    expect(button(page, "Teach 4 photos")).to_be_visible()
    expect_names(page, "teach", [""])


def test_a_folder_over_the_limit_is_taught_in_parts_and_undone_whole(page, model_file, tiny):
    folder = write_photos(model_file.parent, ["red"], 130)  # browsers list 100 files at a time
    with serving(model_file, tiny, limits=Limits(images=100)) as server:
        page.goto(server.link)
        drop(page, "teach", folder / "red")
        button(page, "Teach 130 photos").click()
        expect(message(page, "teach")).to_contain_text("Learned 130 photos")
        assert [x["classes"] for x in server.get("/history").json()] == [{"red": 30}, {"red": 100}]
        button(page, "Undo").click()
        expect_classes(page, {})


def test_formats_that_browsers_cannot_draw_are_shown(page, server, tmp_path):
    photo("red").save(tmp_path / "a.tif")
    pillow_heif.from_pillow(photo("green")).save(tmp_path / "b.heic")
    (tmp_path / "c.jpg").write_text("not a photo")
    page.goto(server.link)
    choose(page, "teach", *(tmp_path / name for name in ("a.tif", "b.heic", "c.jpg")))
    for name in ("a.tif", "b.heic"):
        expect(page.get_by_alt_text(name)).to_have_js_property("naturalWidth", 48)
    expect(button(page, "Remove c.jpg")).to_have_text("c.jpg")


@pytest.fixture
def varied(page, server):
    """As `shop`, but taught distinct scenes, which sorting and checking need."""
    for colour in ("red", "green"):
        server.teach(colour, draw=scene)
    page.goto(server.link)
    return server


def test_suspects_are_shown_and_put_right(page, varied, tmp_path, photo_file):
    for colour, seed in itertools.product(("blue", "yellow"), range(12)):
        photo_file(colour, seed, f"lesson/{colour}/{seed}.png", scene)
    for colour, seed in (("red", 50), ("green", 51)):
        photo_file(colour, seed, f"lesson/blue/stray-{seed}.png", scene)
    choose(page, "teach", tmp_path / "lesson")
    button(page, "Teach 26 photos in 2 groups").click()
    first, second = (page.locator(".suspects li", has_text=f"stray-{x}") for x in (50, 51))
    expect(first).to_contain_text("Taught as “blue”, but looks like “red”")
    button(first, "It\N{RIGHT SINGLE QUOTATION MARK}s red").click()
    button(second, "Leave it out").click()
    with varied.faults.failing("/learn"):
        button(page, "Put 2 photos right").click()
        expect(message(page, "teach")).to_contain_text("Something went wrong")
    assert varied.classes()["blue"] == 14
    button(page, "Put 2 photos right").click()
    expect_classes(page, {"blue": 12, "green": 12, "red": 13, "yellow": 12})


@pytest.fixture
def pile(tmp_path, photo_file):
    for colour, count in {"red": 5, "blue": 10, "yellow": 8}.items():
        for seed in range(count):
            photo_file(colour, 100 + seed, f"card/{colour}{seed}.png", scene)
    return tmp_path / "card"


def group_of(page, colour):
    return page.locator("#sort .group", has=page.get_by_alt_text(f"card/{colour}1.png"))


def test_a_pile_is_tidied_named_and_taught_as_one_lesson(page, varied, pile):
    (pile / "broken.jpg").write_text("not a photo")
    choose(page, "sort", pile)
    blue, yellow, red = (group_of(page, colour) for colour in ("blue", "yellow", "red"))
    expect(red.get_by_role("combobox")).to_have_value("red")
    expect(page.locator("#sort .left-out")).to_contain_text("card/broken.jpg: not an image")
    expect(page.locator("#teach-sorted")).to_be_disabled()  # a proposed name is not yet agreed

    for name in ("blue2", "blue3"):
        button(page, f"Set aside card/{name}.png").click()
    blue.get_by_role("combobox").fill("Cold")
    button(page, "Place card/blue3.png").click()
    page.get_by_role("dialog").get_by_role("button", name="Cold").click()
    yellow.get_by_role("button", name="Join").click()
    page.get_by_role("dialog").get_by_role("button", name="Cold").click()
    tab_to(page, red.get_by_role("combobox"))
    page.keyboard.press("Enter")
    expect(button(page, "Teach 22 photos in 2 groups")).to_be_focused()
    page.keyboard.press("Enter")
    expect_classes(page, {"Cold": 17, "green": 12, "red": 17})
    assert [one["classes"] for one in varied.get("/history").json()][:1] == [{"Cold": 17, "red": 5}]
    expect(page.locator("#aside .tile")).to_have_count(1)


def test_a_pile_is_grouped_with_no_model_and_unnamed_groups_stay(page, server, pile):
    page.goto(server.link)
    with server.faults.holding("/sort"):
        choose(page, "sort", pile)
        expect(page.locator("#sort .work")).to_contain_text("Sorting")
    expect_names(page, "sort", ["", "", ""])
    group_of(page, "blue").get_by_role("combobox").fill("Sky")
    button(page, "Clear").click()
    expect(page.get_by_role("dialog")).to_contain_text("1 named group will not be taught")
    button(page, "Cancel").click()
    button(page, "Teach 10 photos in 1 group").click()
    expect_classes(page, {"Sky": 10})
    expect_names(page, "sort", ["", ""])
    button(page, "Clear").click()
    expect_names(page, "sort", [])
