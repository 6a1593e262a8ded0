"""The command that asks the user about sentences and terms."""

import logging
import signal
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from weaktag.cli import options as o
from weaktag.errors import check_system

log = logging.getLogger(__name__)


def review(
    source: o.Input,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="For the answers and the tagger.")],
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="On 127.0.0.1; 0 is any free port.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = False,
    seed: o.Seed = 0,
    dictionary: o.Dictionary = None,
    case: o.Case = "smart",
    type: o.Type = None,
    pattern: o.Patterns = None,
    labels: o.Labels = None,
    tagger: o.Taggers = None,
    map: o.Map = None,
    trust: o.Trust = None,
    combine: o.Combine = "estimate",
    test: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Annotated text to score the finished tagger on.", rich_help_panel=o.TRAINING
        ),
    ] = None,
    gold_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The tags of the test set.", rich_help_panel=o.TRAINING)
    ] = None,
    encoder: o.Encoder = None,
    settings: o.Settings = None,
    format: o.Format = None,
    word_column: o.WordColumn = None,
    tag_column: o.TagColumn = None,
    text_column: o.TextColumn = None,
    utf16: o.Utf16 = False,
    record: o.Record = None,
    language: o.Language = None,
) -> None:
    """Answer questions about sentences and terms in a local page, while the tagger learns. Run it again to go on."""
    check_system("weaktag review")
    from weaktag.commands.train import Recipe
    from weaktag.datasets.words import Splitter
    from weaktag.options import NONE, Matching, ReadOptions, Scoring, Sources
    from weaktag.review.background import Background
    from weaktag.review.server import Server, listen
    from weaktag.review.session import open_session

    reading = ReadOptions(
        format, word_column, tag_column, text_column, utf16, record=record, splitter=Splitter.of(language)
    )
    sources = Sources(source, reading, Matching.of(locals()), Scoring(NONE, test, gold_column=gold_column))
    recipe = Recipe.of(None, encoder, o.parse_settings(settings), seed)
    with listen(port) as listener, open_session(sources, recipe, output) as session:
        if recipe.settings:
            _ = session.learner  # A mistake in them ends the command. Without any, the page need not wait for torch.
        with Background(session) as background:
            server = Server(session, background, listener)
            log.info("Open this address. Each answer is saved at once, and Ctrl-C ends the review.")
            print(server.address, flush=True)
            if browser:
                threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt):  # uvicorn raises the signal again once it has stopped.
                server.run([listener])
            signal.signal(signal.SIGTERM, previous)
        log.info("The answers are in %s. The same command goes on from here.", output)
