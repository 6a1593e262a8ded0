"""Python's garbage collector, for work that builds millions of small objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collecting_garbage_seldom() -> Iterator[None]:
    """Collect less often while long-lived objects pile up. Python's usual passes over them take a fifth of the time."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000, 100, 100)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
