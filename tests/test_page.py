"""The page as a whole: a first visit, changes and their history, failures, phones and keys."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from browsing import (
    FIREFOX,
    PHONE,
    THIS,
    button,
    choose,
    drop,
    expect_classes,
    lesson_held,
    message,
    tab_to,
)
from helpers import blobs
from playwright.sync_api import expect
from serving import scene, serving

from igre import Classifier
from igre.evaluation.report import write_report
from igre.evaluation.scoring import evaluate
from igre.server.live import Snapshot

pytest_plugins = ["browsing"]

BROKEN_WORDS = """() => {
  const [texts, range] = [document.createTreeWalker(document.body, 4), new Range()];
  const broken = [];
  for (let text; (text = texts.nextNode()); ) {
    if (text.parentElement.closest(".unseen, svg")) continue;
    for (const { 0: word, index } of text.data.matchAll(/[a-z]+/gi)) {
      range.setStart(text, index);
      range.setEnd(text, index + word.length);
      if (range.getClientRects().length > 1) broken.push(word);
    }
  }
  return broken;
}"""


def test_from_an_empty_model_to_a_restart(page, model_file, tiny, photos):
    teach = page.locator("#teach")
    with serving(model_file, tiny) as server:
        page.goto(server.link)
        expect(page.locator("#guide")).to_contain_text("Start by teaching")
        expect(button(page.locator("#try"), "Choose photos")).to_be_disabled()

        choose(page, "teach", *(photos / "red").iterdir())
        button(page, "Teach 12 photos").click()
        expect(message(page, "teach")).to_contain_text("Type what the photos show")
        page.keyboard.type("Tomato\n")
        expect(page.locator("#guide")).to_contain_text("second class")
        expect(message(page, "teach")).to_contain_text("Learned 12 photos of “Tomato”.")

        page.get_by_label("What do the photos show?").fill("Webcam")
        button(page, "Use camera").click()
        button(page, "Take photo").click()
        expect(teach.locator(".tile")).to_have_count(1)
        button(page, "Teach 1 photo").click()
        expect_classes(page, {"Tomato": 12, "Webcam": 1})
        expect(teach.locator("video")).to_have_count(0)

        button(page, "Forget Tomato").click()
        button(page, "Cancel").click()
        button(page, "Forget Webcam").click()
        button(page, "Forget").click()
        expect_classes(page, {"Tomato": 12})

    with serving(model_file, tiny) as server:
        page.goto(server.link)
        expect_classes(page, {"Tomato": 12})
        drop(page, "try", photos / "red" / "0.png")
        expect(page.locator("#answer")).to_have_text("Tomato")


@pytest.mark.skipif(FIREFOX, reason="Playwright is not told of Firefox's downloads")
def test_the_model_can_be_downloaded(page, shop, model_file):
    with page.expect_download() as download:
        button(page, "Download model").click()
    assert download.value.path().read_bytes() == model_file.read_bytes()


def test_an_old_lesson_is_taken_back_alone_after_a_reload(page, shop, photos):
    page.get_by_label("What do the photos show?").fill("red")
    choose(page, "teach", *sorted((photos / "blue").iterdir())[:10])
    button(page, "Teach 10 photos").click()
    expect_classes(page, {"green": 12, "red": 22})
    shop.teach("red", count=3, seed=40)
    page.reload()
    expect(rows := page.locator("#history li")).to_have_count(4)
    expect(rows.nth(1)).to_contain_text("10")
    rows.nth(1).get_by_role("button").click()
    button(page, "Take it back").click()
    expect_classes(page, {"green": 12, "red": 15})
    expect(rows.nth(2)).to_contain_text("taken back")
    expect(rows.nth(2).get_by_role("button")).to_have_count(0)

    rows.first.get_by_role("button").click()
    button(page, "Take it back").click()
    expect_classes(page, {"green": 12, "red": 25})


def test_a_reload_shows_the_lessons_progress_and_then_its_result(page, shop, photos, monkeypatch):
    with lesson_held(monkeypatch):
        choose(page, "teach", photos / "blue")
        button(page, "Teach 12 photos").click()
        for reload in (page.reload, page.reload, lambda: None):
            expect(page.locator("#teach .work")).to_have_text(re.compile("“blue”.*photo 4 of 12"))
            reload()
    expect(message(page, "teach")).to_contain_text("Learned 12 photos of “blue”.")
    button(page, "Undo").click()
    expect(message(page, "teach")).to_contain_text("Taken back")
    assert shop.classes() == {"green": 12, "red": 12}


def test_a_lesson_from_elsewhere_shows_its_progress(page, server, monkeypatch):
    with ThreadPoolExecutor() as pool, lesson_held(monkeypatch):
        pool.submit(server.teach, "red")
        page.goto(server.link)
        expect(page.locator(".work")).to_have_text(re.compile("elsewhere.*photo 4 of 12"))
    expect(page.locator("#history li")).to_contain_text("red")
    expect(page.locator(".work")).to_have_count(0)


def test_a_failing_server_is_put_into_words_that_go_with_the_next_success(page, shop, photos):
    choose(page, "teach", photos / "blue")
    for status, words in [(500, "Something went wrong"), (502, "was cut off")]:
        with shop.faults.failing("/learn", status):
            button(page, "Teach 12 photos").click()
            expect(message(page, "teach")).to_contain_text(words)
            expect(message(page, "teach")).not_to_contain_text(str(status))
    choose(page, "try", photos / "red" / "0.png")
    expect(page.locator("#answer")).to_have_text("red")
    expect(page.locator(".bad")).to_have_count(0)
    button(page, "Teach 12 photos").click()
    expect_classes(page, {"blue": 12, "green": 12, "red": 12})


def test_a_damaged_model_and_a_stopped_server_are_reported(page, model_file, tiny):
    with serving(model_file, tiny) as server:
        server.teach("red")
        page.goto(server.link)
        whole = model_file.read_bytes()
        model_file.write_bytes(whole[:-9])
        expect(page.get_by_role("alert")).to_contain_text("damaged or missing")
        assert not re.search(r"igre (undo|info|history)|`", page.locator("body").inner_text())
        model_file.write_bytes(whole)
        expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_forgetting_warns_of_a_history_that_was_left_elsewhere(page, server, model_file, tiny):
    server.teach("red")
    server.teach("green")
    shutil.copy(model_file, copy := model_file.with_name("copy.igre"))
    assert server.post("/forget", json={"classes": ["red"]}).json()["history_found"] is True
    with serving(copy, tiny) as moved:
        page.set_viewport_size({"width": 390, "height": 300})
        page.goto(moved.link)
        expect(page.locator("#history")).to_contain_text("No history was found")
        for name in ("red", "green"):
            button(page, f"Forget {name}").evaluate("node => node.scrollIntoView()")
            button(page, f"Forget {name}").click()
            button(page, "Forget").click()
            expect(message(page, "classes")).to_contain_text(f"“{name}”, but traces may be left")
            expect(page.get_by_text("may still hold")).to_be_in_viewport(ratio=1)


def test_forgetting_warns_of_an_adapted_backbone(page, server, monkeypatch):
    monkeypatch.setattr(Snapshot, "is_adapted", True)
    server.teach("red")
    page.goto(server.link)
    button(page, "Forget red").click()
    expect(page.get_by_role("dialog")).to_contain_text("adapted to its first lesson")
    button(page, "Forget").click()
    expect(message(page, "classes")).to_contain_text("Only a new model is rid of that")


def test_a_class_says_what_to_expect_and_what_would_help(page, server):
    server.teach("red", count=3)
    server.teach("green", draw=scene)
    server.teach("green", "lime", seed=12, draw=scene)
    server.teach("purple")
    page.goto(server.link)
    green, _, purple, red = (page.locator("#classes li").nth(index) for index in range(4))
    expect(red).to_contain_text("Add 7 more photos.")
    expect(purple).to_contain_text("Add photos of other scenes.")
    expect(green).to_contain_text("Looks like “lime”")
    recall = server.get("/classes").json()["recall"]["green"]["estimate"]
    expect(green).to_contain_text(f"recognises about {int(100 * recall + 0.5)}%")


def test_names_that_look_the_same_are_offered_a_join(page, server):
    server.teach("red", "Pink  Lady")
    server.teach("green")
    page.goto(server.link)
    button(page, "Rename green").click()
    page.keyboard.type("Pink Lady\n")
    button(page, "Join").click()
    expect(page.locator("#classes li")).to_have_count(1)
    assert server.classes() == {"Pink  Lady": 24}


def test_the_keyboard_alone_teaches_corrects_renames_and_undoes(page, shop, photos, photo_file):
    def press(target, key="Tab"):
        tab_to(page, target, key)
        page.keyboard.press("Enter")

    def pick(panel, files):
        tab_to(page, button(page.locator(f"#{panel}"), "Choose photos"))
        with page.expect_file_chooser() as chooser:
            page.keyboard.press("Enter")
        chooser.value.set_files(files)

    # Playwright takes a moment to start catching choosers, and a key press does not wait for it.
    page.on("filechooser", lambda chooser: None)
    pick("teach", [photos / "blue" / f"{number}.png" for number in range(4)])
    tab_to(page, button(page, "Remove 0.png"))
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(button(page, "Remove 2.png")).to_be_focused()
    tab_to(page, page.get_by_label("What do the photos show?"), "Shift+Tab")
    page.keyboard.type("sky\n")
    expect_classes(page, {"green": 12, "red": 12, "sky": 3})

    pick("try", [photo_file("blue")])
    press(button(page, THIS + "sky"))
    expect(button(page, "Taught: sky")).to_be_focused()
    press(button(page, "Rename red"))
    page.keyboard.type("fruit/../柠檬\n")
    expect_classes(page, {"fruit/../柠檬": 12, "green": 12, "sky": 4})
    press(button(page, "Forget green"))
    page.keyboard.press("Escape")
    expect(button(page, "Forget green")).to_be_focused()
    press(page.locator("#history li button").first)
    press(button(page, "Take it back"))
    expect_classes(page, {"green": 12, "red": 12, "sky": 4})


@pytest.mark.parametrize("text_size", ["100%", "200%"])
def test_on_a_phone_the_answer_is_in_sight_and_nothing_is_covered(page, server, photos, text_size):
    names = ["__proto__", "<img src=x onerror=alert(1)>" + "W" * 40]
    server.teach("green", names[0])
    server.teach("red", names[1])
    page.set_viewport_size(PHONE)
    page.goto(server.link)
    page.evaluate("size => document.documentElement.style.fontSize = size", text_size)
    expect_classes(page, dict.fromkeys(names, 12))
    choose(page, "try", photos / "green" / "0.png")
    expect(page.locator("#bars bdi")).to_have_text(names)
    expect(page.locator("#answer")).to_be_in_viewport(ratio=1)

    choose(page, "teach", *(photos / "blue").iterdir())
    button(page, "Teach 12 photos").click()
    expect(message(page, "teach")).to_be_in_viewport()
    for name in ("Teach 12 photos", f"Forget {names[1]}"):
        button(page, name).click(trial=True)  # which fails if anything lies over it
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_large_text_breaks_no_word_and_hides_no_question(page, server, photos):
    server.teach("green", "Pomegranate")
    page.set_viewport_size({"width": 390, "height": 500})
    page.goto(server.link)
    page.evaluate("document.documentElement.style.fontSize = '200%'")
    choose(page, "teach", photos / "red")
    button(page, "Teach 12 photos").click()
    expect(button(message(page, "teach"), "Undo")).to_be_visible()
    choose(page, "try", photos / "green" / "0.png")
    expect(page.locator("#answer")).to_have_text("Pomegranate")
    assert page.evaluate(BROKEN_WORDS) == []
    button(page, "Forget red").click()
    expect(page.locator("#question")).to_be_in_viewport(ratio=1)


def test_the_report_fits_a_phone_and_follows_the_size_of_text(page, tmp_path):
    model = Classifier()
    model.learn(*blobs({"Lemon": 20, "Orange": 20}))
    values, labels = blobs({"Lemon": 10, "Orange": 10}, 1)
    write_report(file := tmp_path / "report.html", evaluate(model, values, labels[::-1]))
    page.set_viewport_size(PHONE)
    page.set_content(file.read_text(encoding="utf-8"))
    table, title = page.locator("#classes table"), page.locator("h1")
    assert table.bounding_box()["width"] < PHONE["width"]
    height = title.bounding_box()["height"]
    page.evaluate("document.documentElement.style.fontSize = '200%'")
    assert title.bounding_box()["height"] >= 2 * height
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate(BROKEN_WORDS) == []


def test_a_read_only_page_keeps_its_token_in_a_new_tab(page, server, model_file, tiny, photo_file):
    server.teach("red")
    with serving(model_file, tiny, token="a&b+c", read_only=True) as guarded:
        page.goto(str(guarded.base_url))
        expect(page.get_by_role("alert")).to_contain_text("whole link")
        page.goto(guarded.link)
        expect_classes(page, {"red": 12})
        assert "token" not in page.url
        tab = page.context.new_page()
        tab.goto(page.url)
        choose(tab, "try", photo_file("red"))
        expect(tab.locator("#bars bdi")).to_have_text(["red"])
        expect(tab.get_by_role("button")).to_have_text(["Choose photos", "Point the camera"])


def test_the_api_documentation_works_offline(page, server):
    page.goto(server.link + "docs")
    expect(page.locator("#about")).to_contain_text("Authorization: Bearer TOKEN")
    learn, predict = (
        page.locator("section", has=page.get_by_role("heading", name=f"POST /{name}"))
        for name in ("learn", "predict")
    )
    expect(learn).to_contain_text("images: list of file")
    expect(learn).to_contain_text("read-only")
    expect(predict).not_to_contain_text("read-only")
    expect(page.locator("main")).not_to_contain_text("undefined")
