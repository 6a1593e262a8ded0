"""What weaktag's local pages share: they listen on loopback, and answer only under a secret path."""

import re
import secrets
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from html import escape
from pathlib import Path

from weaktag.errors import WeaktagError

HOST = "127.0.0.1"
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
"""With any port, since an SSH tunnel may give it another."""


def listen(port: int) -> socket.socket:
    """Port 0 is any free one."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise WeaktagError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from error


class Guard:
    """Keeps other accounts on the machine, and other pages in the browser, away from one command's server."""

    def __init__(self, command: str, listener: socket.socket) -> None:
        self._command = command
        self.token = secrets.token_urlsafe(18)
        self.address = f"http://{HOST}:{listener.getsockname()[1]}/{self.token}/"

    def refusal(self, path: str, headers: Mapping[str, str]) -> str | None:
        """Why a request is forbidden, if it is.

        The host's name shows a page whose DNS was pointed here, and the origin one that sends from elsewhere.
        """
        host = headers.get("host", "")
        if not _OWN_HOST.fullmatch(host) or headers.get("origin", f"http://{host}") != f"http://{host}":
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
