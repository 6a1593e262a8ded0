"""Reviews of the packaged example, and one browser for all the tests of the page."""

import os
import shutil
import threading
from contextlib import ExitStack, contextmanager

import pytest

from weaktag.commands.options import ReviewOptions
from weaktag.example import FOLDER
from weaktag.review.server import Server, listen
from weaktag.review.session import open_session

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
NO_NETWORK = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
NO_NETWORK += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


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


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs one of {', '.join(BROWSERS)} on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=NO_NETWORK)
