"""The example page, used as a person would."""

import base64
import math
import re

import pytest
from playwright.sync_api import expect
from support.front import PAIR, model

expect.set_options(timeout=60_000)


def arc(x, y, width, height, start, end):
    angles = [math.radians(start + (end - start) * i / 12) for i in range(13)]
    return [(x + width * math.cos(angle), y + height * math.sin(angle)) for angle in angles]


# Strokes through points of a square of 100.
DIGITS = {
    0: [arc(50, 50, 20, 33, -90, 270)],
    1: [[(52, 15), (50, 85)]],
    2: [[*arc(50, 33, 20, 18, 190, 390), (28, 85), (75, 85)]],
    3: [[*arc(47, 32, 20, 17, 210, 450), *arc(47, 67, 23, 18, 270, 510)]],
    4: [[(45, 15), (25, 62), (76, 60)], [(63, 35), (58, 88)]],
    5: [[(72, 16), (34, 16), (31, 47), *arc(48, 64, 23, 21, 240, 510)]],
    6: [[(60, 14), (40, 35), *arc(50, 68, 21, 18, 180, -180)]],
    7: [[(26, 18), (74, 18), (42, 86)]],
    8: [arc(50, 31, 17, 16, 90, 450), arc(50, 66, 20, 19, -90, 270)],
    9: [[*arc(48, 33, 20, 18, 0, 360), (68, 65), (60, 82), (36, 86)]],
}


@pytest.fixture
def example(page, url):
    errors = []
    page.on("pageerror", lambda error: errors.append(error.message))
    page.goto(url)
    expect(page.locator("#runtime")).to_contain_text("SIMD")
    expect(page.locator("#outputs")).to_contain_text("float32 [1, 10]")
    yield page
    assert errors == []


def draw(page, strokes):
    box = page.locator("#pad").bounding_box()
    for stroke in strokes:
        for i, (x, y) in enumerate(stroke):
            page.mouse.move(box["x"] + x * box["width"] / 100, box["y"] + y * box["height"] / 100)
            if i == 0:
                page.mouse.down()
        page.mouse.up()


def drop(page, name, contents):
    transfer = page.evaluate_handle(
        """([name, text]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.fromBase64(text)], name));
            return transfer;
        }""",
        [name, base64.b64encode(contents).decode()],
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": transfer})


def test_each_digit_that_is_drawn_is_read(example):
    read = []
    for strokes in DIGITS.values():
        example.get_by_role("button", name="Clear").click()
        expect(example.locator("#digit")).not_to_have_text(re.compile(r"\d"))
        draw(example, strokes)
        read.append(int(example.locator("#digit").text_content()))
    assert read == list(DIGITS)


def test_a_dropped_model_shows_its_inputs_outputs_and_speed(example):
    drop(example, "pair.onnx", model(PAIR).SerializeToString())
    expect(example.locator("#inputs tr")).to_have_text(["afloat32 [N, 2]", "bfloat32 [N, 2]"])
    expect(example.locator("#figures")).to_contain_text(re.compile(r"Each run[\d.]+ ms"))
    example.get_by_label("N", exact=True).fill("5")
    example.get_by_role("button", name="Run again").click()
    expect(example.locator("#outputs")).to_contain_text(re.compile(r"sumfloat32 \[5, 2\].*gap"))


def test_a_file_that_is_no_model_is_explained(example):
    file = {"name": "weights.onnx", "mimeType": "text/plain", "buffer": b"version https://git-lfs"}
    example.locator("#files").set_input_files(file)
    expect(example.locator("#message")).to_contain_text("'weights.onnx' is not an ONNX model")
    expect(example.locator("#report")).to_be_hidden()
