"""`weaktag ui`: MLflow's pages, opened on the comparison of weaktag's runs."""

import json
import logging
import socket
import warnings
import webbrowser
from collections.abc import Iterable
from contextlib import nullcontext
from urllib.parse import quote, urlencode
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug import Request, Response
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.serving import make_server

from weaktag.errors import WeaktagError
from weaktag.home import home
from weaktag.platform import MLFLOW_SETTINGS, environment
from weaktag.platform.loopback import HOST, Guard, listen, opened_in_browser, until_stopped
from weaktag.platform.tracking.tracker import (
    cause_of,
    log_missed,
    open_experiment,
    shown_uri,
    tracking_uri,
)

log = logging.getLogger(__name__)

_HEADERS = {
    # The pages may contact nothing else, and a link to another site must not pass the token on.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:",
    "Referrer-Policy": "same-origin",
}


def serve(port: int, browser: bool) -> None:
    """Log what MLflow missed, and say where the runs are compared. A database's pages are served until Ctrl-C."""
    if tracking_uri().startswith(("http://", "https://")):
        address = _show(f"{shown_uri().rstrip('/')}/", _pages())
        if browser:
            webbrowser.open(address)
        return
    with listen(port) as listener:
        _serve_database(listener, _pages(), browser)


def _pages() -> dict[str, str]:
    """By title. The last is the one to open."""
    view = {"workflowType": "machine_learning"}
    log_missed()
    try:
        with open_experiment() as experiment:
            runs, columns = experiment.latest_to_compare(), experiment.share_view()
    except Exception as error:  # Whatever a server or a database may raise.
        raise WeaktagError(
            f"Cannot open MLflow at {shown_uri()}: {cause_of(error)}. Check MLFLOW_TRACKING_URI, or unset it."
        ) from error
    pages = {"All runs": f"experiments/{experiment.id}/runs?{urlencode(view | columns)}"}
    if len(runs) > 1:
        chosen = {"runs": json.dumps(runs), "experiments": json.dumps([experiment.id])}
        pages[f"The latest {len(runs)}, compared"] = f"compare-runs?{urlencode(chosen | view, quote_via=quote)}"
    return pages


def _show(server: str, pages: dict[str, str]) -> str:
    for title, page in pages.items():
        log.info("%s: %s", title, address := f"{server}#/{page}")
    return address


def _serve_database(listener: socket.socket, pages: dict[str, str], browser: bool) -> None:
    # How `mlflow server` configures the application that it starts.
    stores = {
        "_MLFLOW_SERVER_FILE_STORE": tracking_uri(),
        "_MLFLOW_SERVER_REGISTRY_STORE": tracking_uri(),
        "_MLFLOW_SERVER_ARTIFACT_ROOT": (home() / "artifacts").as_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
    }
    with environment(MLFLOW_SETTINGS | stores), warnings.catch_warnings(action="ignore"):
        # The Flask application has the pages and the tracking API. The assistant, which can run a shell, is among the
        # routes that `mlflow server` adds around it.
        from mlflow.server import app

        guard = Guard("weaktag ui", listener)
        server = make_server(HOST, 0, _guarded(app, guard), threaded=True, fd=listener.fileno())
        for name in ("werkzeug", "mlflow"):  # They would print each request, and errors that the pages expect.
            logging.getLogger(name).setLevel(logging.CRITICAL)
        with until_stopped():
            log.info("Serving MLflow's pages for %s. Ctrl-C ends it.", shown_uri())
            address = _show(guard.address, pages)
            with opened_in_browser(address) if browser else nullcontext():
                server.serve_forever()


def _guarded(app: WSGIApplication, guard: Guard) -> WSGIApplication:
    """MLflow's pages use relative addresses, so they work under the token's path."""
    mounted = DispatcherMiddleware(Response(status=404), {f"/{guard.token}": app})

    def answer(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ)
        refusal = guard.refusal(request.path, {name.lower(): value for name, value in request.headers})
        response = Response(refusal, 403) if refusal else Response.from_app(mounted, environ)
        response.headers.update(_HEADERS)
        return response(environ, start_response)

    return answer
