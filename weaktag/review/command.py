"""`weaktag review`: open the session, and serve its page until Ctrl-C."""

import logging
import signal
from contextlib import nullcontext, suppress

from weaktag.commands.options import ReviewOptions
from weaktag.errors import check_system
from weaktag.platform.loopback import listen, opened_in_browser
from weaktag.review.background import Background
from weaktag.review.server import Server
from weaktag.review.session import open_session

log = logging.getLogger(__name__)


def review(options: ReviewOptions) -> None:
    check_system("weaktag review")
    with listen(options.port) as listener, open_session(options) as session:
        with Background(session) as background:
            server = Server(session, background, listener)
            log.info("Open this address. Each answer is saved at once, and Ctrl-C ends the review.")
            print(server.address, flush=True)
            page = opened_in_browser(server.address) if options.browser else nullcontext()
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            with page, suppress(KeyboardInterrupt):  # uvicorn raises the signal again once it has stopped.
                server.run([listener])
            signal.signal(signal.SIGTERM, previous)
        log.info("The answers are in %s. The same command goes on from here.", options.output)
