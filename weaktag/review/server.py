"""`weaktag review`: a static page and the JSON that it asks for, on loopback and under a secret path."""

import logging
import shlex
import socket
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import APIRouter, Body, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from weaktag.commands.options import ReviewOptions
from weaktag.errors import WeaktagError, check_system
from weaktag.platform.loopback import Guard, listen, opened_in_browser, until_stopped
from weaktag.review.answers import Kind, NotSavedError, TypeChange
from weaktag.review.background import Background
from weaktag.review.session import AnsweredElsewhereError, Reply, Session, open_session
from weaktag.sources.dictionaries.dictionary import MAX_TERM_CHARACTERS

log = logging.getLogger(__name__)

MOST_BODY_BYTES = 1_000_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def review(options: ReviewOptions) -> None:
    """Open the session, and serve its page until Ctrl-C."""
    check_system("weaktag review")
    with listen(options.port) as listener, open_session(options) as session:
        with Background(session) as background:
            server = Server(session, background, listener)
            log.info("Open this address. Each answer is saved at once, and Ctrl-C ends the review.")
            print(server.address, flush=True)
            page = opened_in_browser(server.address) if options.browser else nullcontext()
            with page, until_stopped():
                server.run([listener])
        if session.log.answers.current or not background.failure:
            log.info("The answers are in %s. The same command goes on from here.", options.output)
        if background.failure:
            raise background.failure


class Server(uvicorn.Server):
    """Run it with `run([listener])`. Its `address` has the token, which is new each time."""

    def __init__(self, session: Session, background: Background, listener: socket.socket) -> None:
        guard = Guard("weaktag review", listener)
        self.address, app = guard.address, _application(session, background, guard)
        super().__init__(
            uvicorn.Config(
                app, log_level="warning", ws="none", lifespan="off", proxy_headers=False, timeout_graceful_shutdown=3
            )
        )
        self._background = background

    async def on_tick(self, counter: int) -> bool:
        """Whether to stop."""
        return self._background.failure is not None or await super().on_tick(counter)


def _application(session: Session, background: Background, guard: Guard) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def guarded(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _refusal(request, guard) or await proceed(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(WeaktagError)
    def explain(request: Request, error: WeaktagError) -> Response:
        if isinstance(error, AnsweredElsewhereError):
            return _error(409, str(error), line=error.line)
        return _error(507 if isinstance(error, NotSavedError) else 400, str(error))

    @app.exception_handler(RequestValidationError)
    def explain_form(request: Request, error: RequestValidationError) -> Response:
        return _error(422, f"The request is malformed: {error.errors()[0]['msg']}.")

    app.include_router(_routes(session, background), prefix=f"/{guard.token}/api")
    app.mount(f"/{guard.token}", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _refusal(request: Request, guard: Guard) -> Response | None:
    if forbidden := guard.refusal(request.scope["path"], request.headers):
        return _error(403, forbidden)
    length = request.headers.get("content-length", "0")
    if "transfer-encoding" in request.headers or int(length) > MOST_BODY_BYTES:
        return _error(413, f"A request must state its length, and may have up to {MOST_BODY_BYTES:,} bytes.")
    return None


def _error(status: int, message: str, **others: Any) -> Response:
    return JSONResponse({"error": message.encode(errors="replace").decode(), **others}, status)


def _routes(session: Session, background: Background) -> APIRouter:
    api = APIRouter()

    @api.get("/state")
    def state() -> dict[str, Any]:
        work = background.status()  # First, so that a job which is seen to have ended has its results below.
        return {
            "name": session.options.name,
            "folder": shlex.quote(str(session.folder.path)),
            "work": work,
        } | session.state()

    @api.get("/next")
    def next_question() -> dict[str, Any]:
        return {"question": session.next_question()}

    @api.post("/question")
    def question(kind: Annotated[Kind, Body()], text: Annotated[str, Body()]) -> dict[str, Any]:
        return {"question": session.question(kind, text)}

    @api.get("/terms")
    def terms(search: Annotated[str, Query(max_length=MAX_TERM_CHARACTERS)] = "") -> dict[str, Any]:
        return {"terms": session.search(search)}

    @api.get("/answers")
    def answers() -> dict[str, Any]:
        return {"answers": session.history()}

    @api.post("/answers")
    def answer(reply: Reply) -> dict[str, Any]:
        return {"line": session.answer(reply)}

    @api.post("/types")
    def change_type(change: TypeChange) -> dict[str, Any]:
        return {"line": session.change_type(change)}

    @api.post("/undo/{line}")
    def undo(line: int) -> dict[str, Any]:
        return {"question": session.undo(line)}

    @api.post("/redo/{line}")
    def redo(line: int) -> None:
        session.redo(line)

    @api.post("/tag")
    def tag(text: Annotated[str, Body(embed=True)]) -> dict[str, Any]:
        if background.status()["job"] == "finish":
            raise WeaktagError("The full tagger is being trained. Your text is tagged here afterwards.")
        return session.tag(text)

    @api.post("/measure")
    def measure(wanted: Annotated[bool, Body(embed=True)]) -> None:
        session.measuring = wanted

    @api.post("/retry")
    def retry() -> None:
        background.retry()

    @api.post("/finish")
    def finish() -> None:
        background.finish()

    return api
