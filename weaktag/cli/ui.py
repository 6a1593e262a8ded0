"""`weaktag ui`: MLflow's pages, opened on the comparison of weaktag's runs."""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from contextlib import suppress
from http.client import HTTPConnection
from urllib.parse import quote, urlencode

from weaktag.errors import WeaktagError
from weaktag.home import home
from weaktag.platform.tracking.mlflow_client import SETTINGS, Destination
from weaktag.platform.tracking.pending import shown_uri
from weaktag.platform.tracking.tracker import send_pending

log = logging.getLogger(__name__)


def server_command(uri: str, port: int, *options: str) -> tuple[list[str], dict[str, str]]:
    """The command and environment of a small MLflow server on loopback: the default one takes 2.5 GB."""
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", uri, "--workers", "1"]
    environment = {**SETTINGS, **os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return [*command, "--host", "127.0.0.1", "--port", str(port), *options], environment


def serve(port: int, browser: bool) -> None:
    """Say where the comparison of runs is, and serve it on loopback until Ctrl-C."""
    send_pending()
    destination = Destination()
    try:
        pages = _pages(destination)
    except Exception as error:
        raise WeaktagError(
            f"Cannot open MLflow at {shown_uri()}: {str(error)[:200]}. Check MLFLOW_TRACKING_URI, or unset it."
        ) from error
    if destination.uri.startswith(("http://", "https://")):
        _show(shown_uri().rstrip("/"), pages, browser)
        return
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        raise WeaktagError(f"Cannot listen on port {port}: {error}. Choose another with --port.") from error
    log.info("Starting MLflow on %s. Ctrl-C ends it.", shown_uri())
    command, environment = server_command(destination.uri, port)
    with tempfile.TemporaryFile("w+") as output:
        server = subprocess.Popen(
            command, env=environment, cwd=home(), stdout=output, stderr=output, start_new_session=True
        )
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            while server.poll() is None and not answers(port):
                time.sleep(0.3)
            if server.poll() is None:
                _show(f"http://127.0.0.1:{port}", pages, browser)
            server.wait()
            output.seek(0)
            raise WeaktagError(f"MLflow's server stopped. It ended with: {output.read().strip()[-400:]}")
        except KeyboardInterrupt:
            pass
        finally:
            signal.signal(signal.SIGTERM, previous)
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
            server.wait()


def answers(port: int) -> bool:
    """Whether an MLflow server on loopback is ready."""
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def _pages(destination: Destination) -> dict[str, str]:
    """The last is the one to open."""
    view = {"workflowType": "machine_learning"}
    pages = {"All runs": f"experiments/{destination.experiment_id}/runs?{urlencode(view)}"}
    if len(runs := destination.latest_to_compare()) > 1:
        chosen = {"runs": json.dumps(runs), "experiments": json.dumps([destination.experiment_id])}
        pages[f"The latest {len(runs)}, compared"] = f"compare-runs?{urlencode(chosen | view, quote_via=quote)}"
    return pages


def _show(server: str, pages: dict[str, str], browser: bool) -> None:
    for title, page in pages.items():
        log.info("%s: %s/#/%s", title, server, page)
    if browser:
        webbrowser.open(f"{server}/#/{list(pages.values())[-1]}")
