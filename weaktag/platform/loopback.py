"""What weaktag's servers share: they listen on loopback and refuse other sites. Pages also have a secret path."""

import re
import secrets
import signal
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from html import escape
from pathlib import Path

from weaktag.errors import WeaktagError

HOST = "127.0.0.1"
_OWN_HOST = re.compile(r"(127(\.\d+){3}|\[::1\]|localhost)(:\d+)?", re.IGNORECASE)
"""With any port, since an SSH tunnel may give it another."""


def listen(port: int, host: str = HOST) -> socket.socket:
    """Port 0 is any free one."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # The second is for a name that cannot be encoded.
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        place, flags = (f"port {port}", "--port") if host == HOST else (f"port {port} of {host}", "--host or --port")
        raise WeaktagError(f"Cannot listen on {place}: {cause}. Choose another with {flags}.") from error
    # asyncio sets this only on sockets of its own. Without it, each answer on a kept connection takes 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C and SIGTERM end the block quietly. uvicorn raises either again once it has stopped."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def is_foreign(headers: Mapping[str, str], loopback: bool = True) -> bool:
    """Whether another site's page sent a request.

    `Origin` reveals a cross-site request. On loopback, `Host` reveals DNS rebinding.
    """
    host = headers.get("host", "")
    own = (f"http://{host}", f"https://{host}")
    return headers.get("origin", own[0]) not in own or (loopback and not _OWN_HOST.fullmatch(host))


class Guard:
    """Keeps other accounts on the machine, and other pages in the browser, away from one command's server."""

    def __init__(self, command: str, listener: socket.socket) -> None:
        self._command = command
        self.token = secrets.token_urlsafe(18)
        self.address = f"http://{HOST}:{listener.getsockname()[1]}/{self.token}/"

    def refusal(self, path: str, headers: Mapping[str, str]) -> str | None:
        """Why a request is forbidden, if it is."""
        if is_foreign(headers):
            return f"Only the page of {self._command}, at 127.0.0.1 or localhost, may ask this."
        given = path.removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(given.encode(errors="replace"), self.token.encode()):
            return f"This address lacks the token, or has an old one. Open the one that {self._command} printed."
        return None


@contextmanager
def opened_in_browser(address: str) -> Iterator[None]:
    """Through a private file that redirects, since other accounts can read the browser's command line."""
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "open.html")
        page.write_text(f'<meta http-equiv="refresh" content="0; url={escape(address)}">', encoding="utf-8")
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        yield
