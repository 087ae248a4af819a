"""The page's Try panel and its camera: an answer and its buttons belong to the photo shown."""

import re

from browsing import THIS, button, choose, drop, expect_classes, message
from playwright.sync_api import expect
from serving import serving

pytest_plugins = ["browsing"]

UNPLUG = """video => {
  const [track] = video.srcObject.getTracks();
  track.stop();
  track.dispatchEvent(new Event("ended"));
}"""


def test_a_second_correction_replaces_the_first(page, shop, photo_file):
    choose(page, "try", photo_file("red"))
    button(page, THIS + "green").click()
    expect_classes(page, {"green": 13, "red": 12})
    button(page, THIS + "red").click()
    expect_classes(page, {"green": 12, "red": 13})

    with shop.faults.failing("/learn"):
        button(page, THIS + "green").click()
        expect(message(page, "try")).to_contain_text("Something went wrong")
    assert shop.classes() == {"green": 12, "red": 13}
    button(page, THIS + "green").click()
    expect_classes(page, {"green": 13, "red": 12})
    button(page, "Undo").click()
    expect_classes(page, {"green": 12, "red": 12})
    expect(button(page, THIS + "green")).to_be_enabled()


def test_a_correction_is_replaced_after_the_photo_is_dropped_again(page, shop, photo_file):
    choose(page, "try", file := photo_file("red", name="a/1.png"))
    button(page, THIS + "green").click()
    expect_classes(page, {"green": 13, "red": 12})
    choose(page, "try", photo_file("green", name="b/1.png"))
    expect(page.locator("#answer")).to_have_text("green")
    expect(button(page, THIS + "green")).to_be_enabled()
    choose(page, "try", file)
    expect(button(page, "Taught: green")).to_be_visible()
    button(page, THIS + "red").click()
    expect_classes(page, {"green": 12, "red": 13})


def test_a_photo_is_corrected_again_after_its_class_was_forgotten(page, shop, photo_file):
    choose(page, "try", photo_file("purple"))
    page.get_by_label("Something else?").fill("Plumb")
    page.keyboard.press("Enter")
    expect(button(message(page, "try"), "Undo")).to_be_visible()
    button(page, "Forget Plumb").click()
    button(page, "Forget").click()
    expect(button(message(page, "try"), "Undo")).to_have_count(0)
    page.get_by_label("Something else?").fill("Plum")
    page.keyboard.press("Enter")
    expect_classes(page, {"green": 12, "Plum": 1, "red": 12})


def test_rows_stay_put_so_that_a_second_click_teaches_nothing(page, shop, photo_file):
    choose(page, "try", photo_file("purple"))
    expect(page.locator("#answer")).to_have_text("No match")
    rows = page.locator("#bars bdi").all_inner_texts()
    (second := button(page, THIS + rows[1])).click(trial=True)
    box = second.bounding_box()
    page.mouse.click(*(spot := (box["x"] + 20, box["y"] + 20)))
    expect(page.locator("#answer")).to_have_text(rows[1])
    expect(page.locator("#bars bdi")).to_have_text(rows)
    assert button(page, f"Taught: {rows[1]}").bounding_box() == box
    page.mouse.click(*spot)
    expect(page.locator("#try .work")).to_have_count(0)
    assert shop.classes() == {rows[0]: 12, rows[1]: 13}


def test_a_slow_answer_never_lends_its_buttons_to_the_photo_before(page, shop, photo_file):
    drop(page, "try", photo_file("red"))
    page.get_by_label("Something else?").fill("Pl")
    with shop.faults.holding("/predict"):
        drop(page, "try", photo_file("purple"))
        expect(page.locator("#answer")).to_have_text("Looking…")
        expect(page.locator("#verdict img")).to_have_attribute("alt", "purple-99.png")
        expect(page.locator("#result").locator("button, input")).to_have_count(0)
        page.keyboard.type("um\n")
    expect(page.get_by_label("Something else?")).to_have_value("")
    assert shop.classes() == {"green": 12, "red": 12}
    page.get_by_label("Something else?").fill("Plum")
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_have_text("Plum")
    assert (shop.label_of("purple"), shop.label_of("red")) == ("Plum", "red")


def test_a_photo_dropped_during_a_correction_stays(page, shop, photo_file):
    drop(page, "try", photo_file("red"))
    with shop.faults.holding("/learn"):
        button(page, THIS + "red").click()
        drop(page, "try", photo_file("green"))
        expect(page.locator("#answer")).to_have_text("green")
    expect_classes(page, {"green": 12, "red": 13})
    expect(button(page, THIS + "red")).to_be_enabled()
    expect(page.locator("#verdict img")).to_have_attribute("alt", "green-99.png")
    expect(page.locator("#answer")).to_have_text("green")


def test_several_photos_each_get_an_answer(page, server, photo_file, tmp_path):
    server.teach("red", "Unknown")
    server.teach("green")
    (broken := tmp_path / "broken.jpg").write_text("not a photo")
    page.goto(server.link)
    expect_classes(page, {"green": 12, "Unknown": 12})
    drop(page, "try", broken, *map(photo_file, ("green", "purple", "red")))
    shots = page.locator("#shots button")
    expect(shots).to_contain_text(["No answer", "green", "No match", "Unknown"])
    expect(page.locator("#verdict")).to_contain_text("“broken.jpg”: not an image")
    shots.last.click()
    expect(page.locator("#verdict")).to_have_text(re.compile("^UnknownRecognised"))


def test_an_answer_below_the_least_confidence_is_not_sure(page, model_file, tiny, photo_file):
    with serving(model_file, tiny, min_confidence=0.999) as server:
        server.teach("red", count=30)
        server.teach("red", "rose", count=30, seed=30)
        page.goto(server.link)
        choose(page, "try", photo_file("red", 3))
        expect(page.locator("#answer")).to_have_text("Not sure")


def test_a_failed_answer_can_be_asked_for_again(page, shop, photo_file):
    with shop.faults.failing("/predict"):
        choose(page, "try", photo_file("red"))
        expect(page.locator("#verdict")).to_contain_text("Something went wrong")
    button(page, "Try again").click()
    expect(page.locator("#answer")).to_have_text("red")


def test_the_camera_outlasts_a_double_click_and_a_failed_answer(page, shop):
    button(page, "Point the camera").dblclick()
    expect(page.locator("#bars li")).to_have_count(2)
    with shop.faults.failing("/predict"):
        expect(page.locator("#answer")).to_have_text("No answer")
    expect(page.locator("#bars li")).to_have_count(2)
    expect(page.locator(".bad")).to_have_count(0)
    button(page, "Hold this picture").dblclick()
    page.get_by_label("Something else?").fill("RED ")
    button(page, "Teach this photo").click()
    expect_classes(page, {"green": 12, "red": 13})


def test_a_camera_that_stops_gives_no_photo_and_no_answer(page, shop):
    button(page, "Point the camera").click()
    expect(page.locator("#bars li")).to_have_count(2)
    page.locator("video").evaluate(UNPLUG)
    expect(message(page, "try")).to_contain_text("camera has stopped")
    expect(page.locator("#result, video")).to_have_count(0)

    button(page, "Use camera").click()
    expect(button(page, "Take photo")).to_be_enabled()
    page.locator("video").evaluate("video => video.srcObject.getTracks()[0].stop()")
    button(page, "Take photo").click()
    expect(message(page, "teach")).to_contain_text("camera has stopped")
    expect(page.locator("#teach .tile")).to_have_count(0)
