"""`weaktag table` and `weaktag leaderboard`: results files, side by side."""

import logging
from collections.abc import Sequence
from pathlib import Path

from weaktag.commands.options import LeaderboardOptions, TableOptions
from weaktag.errors import WeaktagError, counted
from weaktag.evaluation.comparison import BUILT, Leaderboard, Table
from weaktag.evaluation.results import Result, check_results, read_results
from weaktag.outputs import write_text

log = logging.getLogger(__name__)


def table(options: TableOptions) -> str:
    results = _read(options.results)
    if options.check:
        check_results(results)
        published = sum(result.paper is not None for result in results.values())
        log.info("Checked against their counts and benchmarks: %s.", counted(len(results) - published, "result"))
        if published:
            log.warning("Not checked: %s. Compare with the paper.", counted(published, "published figure"))
    return getattr(Table(list(results.values())), options.to)()


def leaderboard(options: LeaderboardOptions) -> list[Path]:
    board = Leaderboard(list(_read(options.results).values()))
    pages = {options.output / "leaderboard.md": board.markdown(), options.output / "leaderboard.html": board.html()}
    for path in pages:
        if path.exists() and BUILT.encode() not in path.read_bytes():
            raise WeaktagError(f"{path} exists, and weaktag did not write it. Move it, or choose another -o.")
    for path, text in pages.items():
        write_text(path, text)
    return list(pages)


def _read(names: Sequence[str]) -> dict[str, Result]:
    if not (results := read_results(Path(name).expanduser() for name in names)):
        raise WeaktagError("There are no results. Give the folder of a sweep with `mode: table`, or its results.jsonl.")
    return results
