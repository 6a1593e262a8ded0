"""A chat server on loopback that answers with the recorded labels of a language model. The tests use it too.

    python experiments/replay.py [--port 8642] [--seconds 0.2] [--failing 0.1]

A model's name is that of its labels, such as conll03-ds:chatgpt or mit-restaurant:uniner.
"""

import argparse
import json
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from weaktag.datasets import benchmarks
from weaktag.sources.llm.prompt import Mentions, as_reply


class Response(NamedTuple):
    status: int
    body: Any
    headers: Mapping[str, str] = {}


def completion(content: Mentions | str | None, finish: str = "stop", usage: Any = None, **message: Any) -> Response:
    content = as_reply(content) if isinstance(content, list) else content
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content, **message}}
    return Response(200, {"object": "chat.completion", "choices": [choice], "usage": usage})


def error(status: int, message: str, code: str | None = None, **headers: str) -> Response:
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response(status, {"error": {"message": message, "code": code}}, named)


class Server(ThreadingHTTPServer):
    """`answer` gets each request's body, with its last message as `text` and its `headers`."""

    request_queue_size = 128

    def __init__(self, answer: Callable[[dict[str, Any]], Response], port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.answer, self.url = answer, f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[dict[str, Any]] = []

    @property
    def texts(self) -> list[str]:
        return [request["text"] for request in self.requests]

    @contextmanager
    def running(self) -> Iterator["Server"]:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        with self:
            try:
                yield self
            finally:
                self.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request |= {"text": request["messages"][-1]["content"], "headers": self.headers}
        self.server.requests.append(request)
        found = self.path == "/v1/chat/completions"
        status, body, headers = self.server.answer(request) if found else Response(404, "404 page not found")
        with suppress(ConnectionError):  # The client may have given up.
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


@cache
def recorded(name: str) -> dict[str, Mentions]:
    """Strings and types, without offsets, as a model gives them."""
    records = benchmarks.load(name).records()
    return {it.text: [(it.text[span.start : span.end], span.label) for span in it.spans] for it in records}


def replaying(seconds: float = 0.0, failing: float = 0.0) -> Callable[[dict[str, Any]], Response]:
    """Each reply takes `seconds`, and a share of them is `failing` in one of four ways."""
    failures = [error(429, "Slow down", retry_after="1"), error(503, "Busy"), completion("Sure!")]
    failures.append(completion('{"entities": [', "length"))
    draw, loading = random.Random(0), threading.Lock()

    def answer(request: dict[str, Any]) -> Response:
        with loading:
            mentions = recorded(request["model"]).get(request["text"])
        time.sleep(seconds)
        if mentions is None:
            return error(400, "No labels were recorded for this text")
        return draw.choice(failures) if draw.random() < failing else completion(mentions)

    return answer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8642)
    parser.add_argument("--seconds", type=float, default=0.0)
    parser.add_argument("--failing", type=float, default=0.0)
    given = parser.parse_args()
    Server(replaying(given.seconds, given.failing), given.port).serve_forever()
