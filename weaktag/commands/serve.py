"""`weaktag serve`: a tagger behind HTTP."""

import logging
import socket
from collections.abc import Sequence
from ipaddress import ip_address

import uvicorn

from weaktag.commands.options import ServeOptions
from weaktag.platform.loopback import listen, until_stopped
from weaktag.platform.run_folder import load
from weaktag.platform.serving.batching import Tag
from weaktag.platform.serving.endpoint import application

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 1000
"""Further ones get the status 503, so that waiting requests cannot fill the memory."""


def serve(options: ServeOptions) -> None:
    """Load the tagger, print its address, and answer until Ctrl-C or SIGTERM."""
    with until_stopped(), listen(options.port, options.host) as listener:
        tagger = load(options.run)
        tagger.tag("The first text also prepares the tagger.")
        server = Server(tagger.tag, tagger.types, listener, options.max_bytes)
        log.info("Serving %s: POST /tag, GET /health and GET /docs. Ctrl-C ends it.", options.run)
        print(server.address, flush=True)
        server.run([listener])


class Server(uvicorn.Server):
    """Run it with `run([listener])`."""

    def __init__(self, tag: Tag, types: Sequence[str], listener: socket.socket, max_bytes: int) -> None:
        host, port = listener.getsockname()[:2]
        self.address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        if not (loopback := ip_address(host).is_loopback):
            log.warning("Anyone who can reach %s may use the tagger: there is no password and no TLS.", self.address)
        super().__init__(
            uvicorn.Config(
                application(tag, types, max_bytes=max_bytes, loopback=loopback),
                log_level="warning",
                access_log=False,
                lifespan="off",
                ws="none",
                proxy_headers=False,
                limit_concurrency=MOST_CONNECTIONS,
                timeout_graceful_shutdown=8,  # Docker kills a container ten seconds after its SIGTERM.
            )
        )
