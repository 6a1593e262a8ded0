"""Commands for what runs and sweeps stand on: the store, MLflow's pages and a Ray head."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from weaktag.cli.flags import Command
from weaktag.cli.tables import print_table
from weaktag.errors import WeaktagError, check_system, unknown_name

if TYPE_CHECKING:
    from weaktag.platform.store import StoredItem

store = typer.Typer(no_args_is_help=True, help="List or prune the finished fits and cached features.")


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="The port on 127.0.0.1.")] = 5000,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Compare runs and trials in MLflow."""
    check_system("weaktag ui")
    from weaktag.platform.tracking.ui import serve

    serve(port, browser)


def head(
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="For drivers and nodes.")] = 6379,
    dashboard_port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="For jobs.")] = 8265,
) -> None:
    """Run a one-node Ray cluster for `ray job submit`, until Ctrl-C."""
    from weaktag.platform.ray.session import serve_head

    check_system("weaktag head")
    serve_head(port, dashboard_port)


@store.command("list", cls=Command)
def list_entries(keys: Annotated[bool, typer.Option("--keys", help="One line for each entry.")] = False) -> None:
    """Show what the store holds, by role."""
    from weaktag.platform.store import Store

    opened = Store()
    entries = opened.entries()
    if keys and entries:
        rows = [[entry.key, entry.role, _megabytes([entry]), f"{entry.written:%Y-%m-%d %H:%M}"] for entry in entries]
        print_table([["key", "role", "MB", "written (UTC)"], *rows], left=2)
    elif entries:
        _print_by_role(entries)
    print(f"The store {opened.uri} holds {_amount(entries)}.")


@store.command(cls=Command)
def prune(
    older_than: Annotated[
        float | None, typer.Option(min=0, max=36500, metavar="DAYS", help="Only entries of at least this age.")
    ] = None,
    role: Annotated[str | None, typer.Option(metavar="ROLE", help="Only this role, such as voter or features.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every entry.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Remove entries. Saved runs do not need them; a fit that is asked for again is trained again."""
    from weaktag.platform.store import Store

    if older_than is None and role is None and not everything:
        raise WeaktagError("Say what to prune: --older-than DAYS, --role ROLE or --all. --dry-run shows the effect.")
    opened = Store()
    if role and (roles := {entry.role for entry in opened.entries()}) and role not in roles:
        raise unknown_name("role in this store", role, roles)
    removed = opened.prune(older_than=timedelta(days=older_than or 0), role=role, dry_run=dry_run)
    if removed:
        _print_by_role(removed)
    print(f"{'Would remove' if dry_run else 'Removed'} {_amount(removed)} from {opened.uri}.")


def _print_by_role(entries: Sequence["StoredItem"]) -> None:
    roles = defaultdict(list)
    for entry in entries:
        roles[entry.role].append(entry)
    rows = [
        [role, f"{len(group):,}", _megabytes(group), f"{group[0].written:%Y-%m-%d}", f"{group[-1].written:%Y-%m-%d}"]
        for role, group in sorted(roles.items())
    ]
    print_table([["role", "entries", "MB", "oldest", "newest"], *rows])


def _megabytes(entries: Sequence["StoredItem"]) -> str:
    return f"{sum(entry.size for entry in entries) / 1e6:,.1f}"


def _amount(entries: Sequence["StoredItem"]) -> str:
    return f"{len(entries):,} {'entry' if len(entries) == 1 else 'entries'}, {_megabytes(entries)} MB"
