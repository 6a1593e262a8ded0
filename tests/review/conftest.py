"""Reviews of the packaged example."""

import threading
from contextlib import ExitStack, contextmanager

import pytest

from weaktag.commands.options import ReviewOptions
from weaktag.example import FOLDER
from weaktag.platform.loopback import listen
from weaktag.review.server import Server
from weaktag.review.session import open_session


@pytest.fixture
def review(tmp_path):
    """Opens the review in `tmp_path / "review"`, closing the one before as a new command would. It trains nothing."""
    with ExitStack() as stack:

        def start(text=None, terms=None, **options):
            stack.close()
            for name, content in (("abstracts.txt", text), ("terms.tsv", terms)):
                (tmp_path / name).write_text(content or (FOLDER / name).read_text(), encoding="utf-8")
            given = ReviewOptions.of(
                tmp_path / "abstracts.txt", dictionary=tmp_path / "terms.tsv", output=tmp_path / "review", **options
            )
            return stack.enter_context(open_session(given))

        yield start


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
