"""The page in a real browser. Only the last test trains."""

import errno
import json
import os
import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

import weaktag
from weaktag.example import FOLDER
from weaktag.review.background import Background
from weaktag.review.session import Reply

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=20_000)
TRAINING_MS = 240_000
MARKUP = '<img src=x onerror="document.title=1">'
BANDS = (
    "Elton John Band played in New York City.\nWe heard Panic! At The Disco on TNFalpha today.\nIt rained in York.\n"
)
BAND_TERMS = "Elton John Band\tBAND\nNew York City\tPLACE\nYork\tPLACE\nAda\tPERSON\nrained\tPERSON\n"
ELTON = "Elton John Band played in New York City."
MANY_TYPES = "".join(f"word{number}\tTYPE{number:02}\n" for number in range(12))


@pytest.fixture
def page(browser):
    """It must raise no error and ask no other server."""
    tab, faults = browser.new_page(viewport={"width": 1200, "height": 800}), []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "request": lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url),
        "dialog": lambda dialog: dialog.accept(),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    tab.close()
    assert faults == []


@pytest.fixture
def opened(page, review, serving):
    """Starts a review that trains nothing, and shows its page."""
    with ExitStack() as stack:

        def start(*arguments, **options):
            session = review(*arguments, **options)
            page.goto(stack.enter_context(serving(session, Background(session))).address)
            settled(page)
            return session

        yield start


def settled(page):
    """Waits until the question has been on the screen for long enough to be answered."""
    expect(page.locator("#question:not([data-new], [aria-busy]) .actions")).to_be_visible()


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)
        expect(page.locator("#question[aria-busy]")).to_have_count(0)


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    expect(page.locator("#question[aria-busy]")).to_have_count(0)


def marks(page):
    return page.locator("#question mark").all_text_contents()


def word(page, number):
    return page.locator(f'#question [data-word="{number}"]')


def drag(page, start, end, shares=(0.1, 0.9)):
    """From and to those shares of the two elements' widths."""
    for element, share, then in zip((start, end), shares, (page.mouse.down, page.mouse.up), strict=True):
        box = element.bounding_box()
        page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2, steps=2)
        then()


def change(page, text):
    page.get_by_role("link", name="Answers").click()
    page.locator("#history li", has_text=text).get_by_role("button", name="Change").click()
    expect(page.locator("#question")).to_be_focused()
    settled(page)


def reopen(page, session, text, kind="sentence"):
    """Brings a sentence of the test's choice to the screen, as a user does with one that she had skipped."""
    session.answer(Reply(kind, text, skipped=True))
    change(page, text)


def saved(session):
    answer = session.log.answers.given("sentence", "scoring")[-1]
    return [(answer.text[start:end], label) for start, end, label in answer.spans]


def test_spans_are_edited_by_keys_and_by_mouse_in_any_script(page, opened):
    english, chinese, arabic = "🌽 Big red word0 grows here.", "我爱🌽北京大学。", "زار محمد علي القاهرة"
    words = " ".join(f"word{number}" for number in range(12))
    session = opened("\n".join([english, chinese, arabic, f"See {MARKUP} now", words]), MANY_TYPES)
    reopen(page, session, english)
    assert marks(page) == ["word0TYPE00"]
    press(page, "ArrowDown Shift+ArrowRight Control+Shift+ArrowLeft 2")
    assert marks(page) == ["red word0 growsTYPE01"]
    press(page, "Delete")
    assert marks(page) == []
    press(page, "u Home Shift+ArrowRight t 1 1 Enter Enter")
    assert saved(session) == [("🌽 Big", "TYPE11"), ("red word0 grows", "TYPE01")]

    reopen(page, session, chinese)
    drag(page, word(page, 3), word(page, 5))
    click(page, "TYPE10")
    click(page, "End to the right")
    assert marks(page) == ["北京大学TYPE10"]
    word(page, 0).click()
    for name in ("TYPE03", "Remove", "Accept"):
        click(page, name)
    assert saved(session) == [("北京大学", "TYPE10")]

    reopen(page, session, arabic)
    press(page, "ArrowLeft ArrowLeft Shift+ArrowLeft 1 ArrowLeft 2 Enter")
    assert saved(session) == [("محمد علي", "TYPE00"), ("القاهرة", "TYPE01")]

    reopen(page, session, f"See {MARKUP} now")
    expect(page.locator("#question .sentence")).to_have_text(f"See {MARKUP} now")
    press(page, "Home a < i > Enter")
    expect(page.locator("#question mark")).to_have_text("See<i>")
    assert page.locator("main img, i").count() == 0


def test_a_drag_selects_what_it_covers_and_an_entity_can_lie_inside_another(page, opened):
    session = opened(BANDS, BAND_TERMS)
    reopen(page, session, ELTON)
    selected = page.locator("#question [data-word].selected")
    drag(page, page.locator('#question [data-gap="3"]'), word(page, 4), (0.5, 0.9))
    expect(selected).to_have_text(["played", "in"])
    drag(page, word(page, 6), word(page, 6))
    expect(selected).to_have_text(["York"])
    press(page, "e")
    assert marks(page) == ["Elton John BandBAND", "YorkPLACE"]
    drag(page, word(page, 0), word(page, 1))
    click(page, "PERSON")
    press(page, "ArrowUp i i 1 Enter")
    assert saved(session) == [
        ("Elton John Band", "BAND"),
        ("Elton John", "PERSON"),
        ("Elton", "PLACE"),
        ("York", "PLACE"),
    ]

    reopen(page, session, "It rained in York.")
    drag(page, word(page, 1), word(page, 3))
    press(page, "1 Enter")
    assert saved(session) == [("rained in York", "PLACE"), ("rained", "PERSON")]


def test_the_page_says_what_it_cannot_save_or_will_not_learn(page, opened):
    session = opened(BANDS.replace("\n", " "), BAND_TERMS)
    reopen(page, session, "At The Disco on TNFalpha today.", "scoring")
    hint = page.locator("#question .hint")
    drag(page, word(page, 4), word(page, 4), (0.05, 0.4))
    expect(hint).to_contain_text("whole words")
    drag(page, page.locator(".context").first, word(page, 2))
    expect(hint).to_contain_text("cannot go beyond its sentence")
    press(page, "Enter")
    expect(hint).to_contain_text("no type yet")
    press(page, "a G I G Enter")
    expect(hint).to_contain_text("the tagger misses GIG")
    page.get_by_role("button", name="End to the right").focus()
    press(page, "Enter Enter")
    assert marks(page) == ["At The Disco on TNFalphaGIG"]
    assert not session.log.answers.given("scoring")
    page.get_by_role("link", name="Finish").click()
    expect(page.locator("#outcome")).to_contain_text("This is too little")


def test_a_double_press_answers_one_question(page, opened):
    session = opened()
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
    press(page, "Enter Enter s")
    page.get_by_role("button", name="Accept").dblclick()
    assert len(session.history()) == 1
    page.clock.resume()
    settled(page)
    press(page, "Enter")
    assert len(session.history()) == 2


def test_every_step_is_undone_and_redone_one_at_a_time(page, opened):
    session = opened(BANDS, BAND_TERMS)
    first = page.locator("#question .sentence").text_content()
    press(page, "End 2")
    edited = marks(page)
    press(page, "s u")
    assert (marks(page), session.history()) == (edited, [])
    settled(page)
    press(page, "Enter")
    answer = saved(session)

    for leave in ("s Escape", "End Delete Escape", "Enter u Escape"):
        change(page, first[:5])
        press(page, leave)
        expect(page.locator("#history")).to_be_visible()
        assert saved(session) == answer
    page.get_by_role("link", name="Review").click()
    settled(page)
    press(page, "Enter")
    page.get_by_role("button", name="Undo").dblclick()
    expect(page.get_by_role("button", name="Redo")).to_be_enabled()
    press(page, "Shift")
    assert len(session.history()) == 1
    press(page, "u u u u")
    assert (page.locator("#question .sentence").text_content(), session.history()) == (first, [])
    press(page, "r r r r r")
    assert len(session.history()) == 2

    page.reload()
    settled(page)
    press(page, "u u")
    assert (marks(page), session.history()) == (edited, [])
    press(page, "r")
    assert saved(session) == answer


def test_a_mistyped_type_is_renamed_or_removed_and_keys_stay(page, opened):
    session = opened(BANDS, BAND_TERMS)
    for keys, name in (("Home a Z O O Enter", "ZOO"), ("End a A B Enter", "AB")):
        press(page, keys)
        expect(page.locator("#question mark", has_text=name)).to_be_visible()
    click(page, "Rename ZOO")
    press(page, "Z O N E Enter")
    expect(page.locator("#question .type")).to_have_text(["PLACE1", "BAND2", "PERSON3", "ZONE4", "AB5"])
    click(page, "Remove ZONE")
    expect(page.locator("#question .type")).to_have_text(["PLACE1", "BAND2", "PERSON3", "AB5"])
    press(page, "u Enter")
    assert [saved(session)[at][1] for at in (0, -1)] == ["ZONE", "AB"]


def test_any_term_can_be_found_and_a_full_disk_another_tab_or_a_stopped_server_loses_nothing(
    page, review, serving, monkeypatch
):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    session = review()
    with serving(session, Background(session)) as server:
        page.goto(server.address + "#terms")
        expect(page.locator("#term-list q").first).to_have_text(session.text.terms.labelled.most_common(1)[0][0])
        page.get_by_label("Search the terms").fill("PLOTS")
        page.locator("#term-list li", has_text="plots").first.get_by_role("button", name="Open").click()
        settled(page)
        expect(page.locator(".asked")).to_have_text("Which type is plots?")
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            press(page, "n")
            expect(page.get_by_role("alert")).to_contain_text("No space left")
        session.answer(Reply("term", "plots", type=None))
        press(page, "n")
        expect(page.get_by_role("alert")).to_contain_text("another tab")
        press(page, "n")
        expect(page.locator("#term-list li").first).to_contain_text("you answered No entity")
        click(page, "Undo")
        assert session.history()[0]["type"] is None
        settled(page)
    expect(page.locator("#offline")).to_be_visible()
    press(page, "n")
    expect(page.get_by_role("alert")).to_contain_text("not saved")


@pytest.mark.parametrize(("width", "height"), [(1366, 640), (360, 640)])
def test_no_control_covers_a_word_however_many_types_there_are(page, opened, width, height):
    guidelines = {f"Restaurant_Name_{number}": "What it means, in some words" for number in range(13)}
    page.set_viewport_size({"width": width, "height": height})
    opened("A long sentence " + "that goes on and on " * 12, dictionary=None, guidelines=guidelines)
    covered = """words => words.filter((word) => {
        const { x, y, width, height } = word.getBoundingClientRect();
        return y + height < innerHeight && document.elementFromPoint(x + width / 2, y + height / 2) !== word;
    }).length"""
    assert page.locator("#question [data-word]").evaluate_all(covered) == 0
    assert page.evaluate("document.documentElement.scrollWidth") == width
    expect(page.locator("#type-list li").first).to_contain_text("What it means")
    word(page, 2).click()
    click(page, "Restaurant_Name_12")
    assert marks(page) == ["sentenceRestaurant_Name_12"]


def test_a_review_goes_from_the_first_question_to_a_tagger(
    page, review, accept, serving, tiny_encoder, tmp_path, monkeypatch
):
    monkeypatch.setattr("weaktag.review.background.PAUSE_SECONDS", 1)
    # Starting MLflow would take the training process longer than all its fits. Finish must succeed without it.
    (tmp_path / "mlflow.py").write_text("raise ImportError")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("WEAKTAG_HOME", str(tmp_path / "home"))
    settings = {"encoder": tiny_encoder, "steps": 25, "batch_size": 16, "layers": 0, "learning_rate": 0.003}
    session = review(terms=(FOLDER / "terms.tsv").read_text() + "plots\tCROP\n", settings=settings)
    with Background(session) as background, serving(session, background) as server:
        page.goto(server.address + "#try")
        page.get_by_label("Text to tag").fill("The plots of maize were sprayed.")
        expect(page.locator("#tagged mark").last).to_have_text("maizeCROP", timeout=TRAINING_MS)
        assert "plots" in [term.text for term in session.model.terms[:5]]
        assert set(session.model.sentences).isdisjoint(session.text.scoring)

        click(page, "Measure the tagger")
        expect(page.get_by_role("heading", name="Scoring sentence")).to_be_visible()
        session.answer(Reply("term", "plots", type="O"))
        accept(session, 30, "scoring")
        accept(session, 13, "sentence")
        expect(page.locator("#score circle").last).to_contain_text("after 13", timeout=TRAINING_MS)
        expect(page.locator("#advice")).to_contain_text("It has 13")
        page.get_by_role("link", name="Try it").click()
        expect(page.locator("#tagged mark")).to_have_text(["maizeCROP"])

        page.get_by_role("link", name="Finish").click()
        click(page, "Train the tagger")
        expect(page.locator("#outcome")).to_contain_text("F1 on the scoring sentences", timeout=TRAINING_MS)
        assert not re.search(
            "voter|fold|bootstrap|cover", page.locator("body").text_content().replace(str(tmp_path), "")
        )

    [record] = weaktag.load(tmp_path / "review").tag("The plots of maize were sprayed.")
    assert [span["text"] for span in record["spans"]] == ["maize"]
    result = json.loads((tmp_path / "review/result.json").read_text())
    assert (result["data"]["clean"]["sentences"], result["data"]["dev"]["sentences"]) == (13, 30)
    assert not result["trained_on_dev"]
    assert len((tmp_path / "review/clean.jsonl").read_text().splitlines()) == 13
