"""Reviews of the packaged example."""

import threading
from contextlib import ExitStack, contextmanager

import pytest

from weaktag.commands.options import ReviewOptions
from weaktag.example import FOLDER
from weaktag.platform.loopback import listen
from weaktag.review.server import Server
from weaktag.review.session import Reply, open_session


@pytest.fixture
def review(tmp_path):
    """Opens the review in `tmp_path / "review"`, closing the one before as a new command would. It trains nothing."""
    with ExitStack() as stack:

        def start(text=None, terms=None, **options):
            stack.close()
            for name, content in (("abstracts.txt", text), ("terms.tsv", terms)):
                (tmp_path / name).write_text(content or (FOLDER / name).read_text(), encoding="utf-8")
            options = {"dictionary": tmp_path / "terms.tsv", "output": tmp_path / "review", **options}
            return stack.enter_context(open_session(ReviewOptions.of(tmp_path / "abstracts.txt", **options)))

        yield start


@pytest.fixture(scope="session")
def accept():
    """Accepts the suggestions of the next questions, or with `kind` of the next sentences of that kind."""

    def answer(session, count=1, kind=None):
        for _ in range(count):
            if kind is None:
                question = session.next_question()
            else:
                texts = (
                    session.text.texts[it]
                    for it in (session.text.scoring if kind == "scoring" else session.text.others)
                )
                question = session.question(
                    kind, next(it for it in texts if (False, it) not in session.log.answers.current)
                )
            words, gaps = question.get("words", []), question.get("gaps", [])
            ends = [len("".join(map(str.__add__, gaps, words[: number + 1]))) for number in range(len(words))]
            spans = tuple(
                (ends[start] - len(words[start]), ends[end - 1], label)
                for start, end, label in question.get("spans", ())
            )
            session.answer(Reply(question["kind"], question["text"], spans))
        return question

    return answer


@pytest.fixture(scope="session")
def serving():
    @contextmanager
    def serve(session, background):
        with listen(0) as listener:
            server = Server(session, background, listener)
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()
            try:
                yield server
            finally:
                server.should_exit = True
                thread.join()

    return serve
