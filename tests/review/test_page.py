"""The page in a real browser. Only the last test trains."""

import errno
import json
import os

import pytest
from playwright.sync_api import expect

import weaktag
from weaktag.commands.options import ReviewOptions
from weaktag.example import FOLDER
from weaktag.review.background import Background
from weaktag.review.session import Reply, open_session

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=30_000)
TRAINING_MS = 240_000
MARKUP = '<img src=x onerror="document.title=1">'
MANY_TYPES = "".join(f"word{number}\tTYPE{number:02}\n" for number in range(12))


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(viewport={"width": 1200, "height": 800})


@pytest.fixture
def page(tab):
    """It must raise no error and ask no other server."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "request": lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url),
        "dialog": lambda dialog: dialog.accept(),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    tab.goto("about:blank")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def marks(page):
    return page.locator("#question mark").all_text_contents()


def word(page, number):
    return page.locator(f'#question [data-word="{number}"]')


def reopen(page, session, text):
    """Brings a sentence of the test's choice to the screen, as a user does with one that she had skipped."""
    session.answer(Reply("sentence", text, skipped=True))
    page.get_by_role("link", name="Answers").click()
    page.locator("#history li", has_text=text).get_by_role("button", name="Change").click()
    expect(page.locator("#question .sentence")).to_be_visible()
    expect(page.locator("#question")).to_be_focused()


def saved_spans(page, session):
    expect(page.locator("#history")).to_be_visible()
    answer = list(session.log.current.values())[-1].answer
    return [(answer.text[start:end], label) for start, end, label in answer.spans]


def test_spans_are_edited_by_keys_and_by_mouse_in_any_script(page, review, serving):
    english, chinese, arabic = "🌽 Big red word0 grows here.", "我爱🌽北京大学。", "زار محمد علي القاهرة"
    words = " ".join(f"word{number}" for number in range(12))
    session = review("\n".join([english, chinese, arabic, f"See {MARKUP} now", words]), MANY_TYPES)
    with serving(session, Background(session)) as server:
        page.goto(server.address)
        reopen(page, session, english)
        assert marks(page) == ["word0TYPE00"]
        press(page, "ArrowDown Shift+ArrowRight Control+Shift+ArrowLeft 2")
        assert marks(page) == ["red word0 growsTYPE01"]
        press(page, "Delete")
        assert marks(page) == []
        press(page, "u Home Shift+ArrowRight t 1 1 Enter Enter")
        assert saved_spans(page, session) == [("🌽 Big", "TYPE11"), ("red word0 grows", "TYPE01")]

        reopen(page, session, chinese)
        word(page, 3).drag_to(word(page, 4))
        page.get_by_role("button", name="TYPE10").click()
        word(page, 3).drag_to(word(page, 5))
        page.get_by_role("button", name="End later").click()
        assert marks(page) == ["北京大学TYPE10"]
        word(page, 0).click()
        page.get_by_role("button", name="TYPE03").click()
        page.get_by_role("button", name="Remove").click()
        page.get_by_role("button", name="Accept").click()
        assert saved_spans(page, session) == [("北京大学", "TYPE10")]

        reopen(page, session, arabic)
        press(page, "ArrowLeft ArrowLeft Shift+ArrowLeft 1 ArrowLeft 2 Enter")
        assert saved_spans(page, session) == [("محمد علي", "TYPE00"), ("القاهرة", "TYPE01")]

        reopen(page, session, f"See {MARKUP} now")
        expect(page.locator("#question .sentence")).to_have_text(f"See {MARKUP} now")
        assert page.locator("main img").count() == 0

        press(page, "Home a O Enter")
        assert marks(page) == []
        press(page, "K Enter")
        assert marks(page) == ["SeeOK"]
        page.get_by_role("button", name="New type").click()
        press(page, "< i > Enter Enter")
        assert saved_spans(page, session) == [("See", "<i>")]


def test_a_full_disk_another_tab_and_a_stopped_server_show_and_lose_nothing(page, review, serving, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    session = review()
    with serving(session, Background(session)) as server:
        page.goto(server.address)
        asked = page.locator(".asked q")
        term = asked.text_content()
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            press(page, "n")
            expect(page.get_by_role("alert")).to_contain_text("No space left")
        expect(asked).to_have_text(term)
        session.answer(Reply("term", term, type=None))
        press(page, "n")
        expect(page.get_by_role("alert")).to_contain_text("another tab")
        press(page, "n")
        expect(page.locator("#saved")).to_have_text("Saved")
        assert session.history()[0]["type"] == "O"

        page.reload()
        expect(page.get_by_role("button", name="Undo")).to_be_enabled()
        expect(page.get_by_role("heading", name="Scoring sentence")).to_be_visible()
        press(page, "u")
        expect(asked).to_have_text(term)
        assert session.history()[0]["type"] is None
    expect(page.locator("#offline")).to_be_visible()
    press(page, "y")
    expect(page.locator("#saved")).to_have_text("Not saved")


def test_a_review_goes_from_the_first_question_to_a_tagger(page, serving, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("weaktag.review.background.PAUSE_SECONDS", 1)
    # Starting MLflow would take the training process longer than all its fits. Finish must succeed without it.
    (tmp_path / "mlflow.py").write_text("raise ImportError")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("WEAKTAG_HOME", str(tmp_path / "home"))
    (tmp_path / "terms.tsv").write_text((FOLDER / "terms.tsv").read_text() + "plots\tCROP\n")
    settings = {"encoder": tiny_encoder, "voters": 1, "steps": 25, "batch_size": 16, "layers": 0, "dev_use": "tuned"}

    def accept(kind, count):
        for _ in range(count):
            question = session.next_question([kind])
            session.answer(Reply(kind, question["text"], tuple(question["spans"])))

    with (
        open_session(
            ReviewOptions.of(
                FOLDER / "abstracts.txt",
                dictionary=tmp_path / "terms.tsv",
                output=tmp_path / "review",
                settings=settings | {"learning_rate": 0.003},
            )
        ) as session,
        Background(session) as background,
        serving(session, background) as server,
    ):
        page.goto(server.address)
        expect(page.locator("#work")).to_contain_text("Up to date", timeout=TRAINING_MS)
        first = session.model
        assert "plots" in [term for term, _ in first.terms[:5]]
        assert set(first.sentences).isdisjoint(session.text.scoring)
        accept("scoring", 30)
        session.answer(Reply("term", "plots", type="O"))
        accept("sentence", 12)
        page.get_by_label("Ask about").select_option("sentences only")
        expect(page.get_by_role("heading", name="Sentence", exact=True)).to_be_visible()
        page.get_by_role("button", name="Accept").click()
        expect(page.locator("#counts")).to_contain_text("Sentences13")
        expect(page.locator("#work")).to_contain_text("Up to date", timeout=TRAINING_MS)
        expect(page.locator("#score circle").last).to_contain_text("after 14")
        expect(page.locator("#coverage")).to_contain_text("cover about")

        page.get_by_role("link", name="Try it").click()
        page.get_by_label("Text to tag").fill("The plots of maize were sprayed.")
        expect(page.locator("#tagged mark")).to_have_text(["maizeCROP"])

        page.get_by_role("link", name="Finish").click()
        page.get_by_role("button", name="Train the tagger").click()
        expect(page.locator("#outcome")).to_contain_text("The tagger is ready", timeout=TRAINING_MS)

    [record] = weaktag.load(tmp_path / "review").tag("The plots of maize were sprayed.")
    assert [span["text"] for span in record["spans"]] == ["maize"]
    result = json.loads((tmp_path / "review/result.json").read_text())
    assert (result["data"]["clean"]["sentences"], result["data"]["dev"]["sentences"]) == (13, 30)
    assert (result["details"]["dev_use"], result["trained_on_dev"]) == ("tuned", False)
    assert len((tmp_path / "review/clean.jsonl").read_text().splitlines()) == 13
