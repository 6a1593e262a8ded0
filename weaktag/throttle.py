"""Reporting progress at intervals."""

import time


class Throttle:
    """Lets something happen at most once in so many seconds, the first time that long after it was made."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.restart()

    def due(self) -> bool:
        """Whether the interval has passed. If so, the next one begins."""
        if passed := time.monotonic() >= self._next:
            self.restart()
        return passed

    def restart(self) -> None:
        self._next = time.monotonic() + self._seconds
