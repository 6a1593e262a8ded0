"""One request to a server with OpenAI's chat API. The `openai` client retries it, and waits for Retry-After.

This is the one place that knows the key, and how OpenAI, vLLM, Ollama and llama.cpp differ.
"""

import json
import os
import re
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from weaktag.errors import WeaktagError
from weaktag.options import server_address

PARALLEL = 16
"""Requests at a time."""
RETRIES = 4
FIRST_TIMEOUT, LEAST_TIMEOUT = 300.0, 30.0
"""In seconds. The first request may have to wait for the model to load."""
_REPLY_TOKENS, _LONG_REPLY_TOKENS = 2000, 8000
"""Far more than an answer takes, since a model's reasoning counts too."""
_SMALLEST_CONTEXT = 200

_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_NO_MODEL = re.compile(r"model\b.{0,100}(not found|not exist)|(invalid|unknown) model", re.IGNORECASE)
_PARAMETERS = {
    "max_tokens": ("max_tokens", "max_completion_tokens"),
    "max_completion_tokens": ("max_completion_tokens", None),
    "temperature": ("temperature", None),
    "json_schema": ("response.format|schema|grammar", "json_object"),
    "json_object": ("response.format|json", None),
}
"""For each: how a server names it when it refuses it, and what is tried in its place.

Ollama knows only `max_tokens`, and ignores the newer name. OpenAI's reasoning models take only the newer name, and no
temperature. Older servers have no schemas.
"""


class NoAnswer(Exception):
    """One text got no usable reply. The message completes "The request ...".

    `replied` says that the model did reply, and `final` that it would reply the same again.
    """

    def __init__(self, cause: str, *, replied: bool = True, final: bool = False) -> None:
        super().__init__(cause)
        self.replied, self.final = replied, final


class ChatServer:
    """A model on a server. Several threads may ask it at once."""

    def __init__(self, model: str, url: str | None) -> None:
        if not (url := url or os.environ.get("OPENAI_BASE_URL")):
            raise WeaktagError(
                "--llm needs the server that may see your text. Give --llm-url, such as http://localhost:11434/v1 "
                "for Ollama or https://api.openai.com/v1, or set OPENAI_BASE_URL."
            )
        try:
            self.model, self.url = model, server_address(url, "OPENAI_BASE_URL")
        except ValueError as error:
            raise WeaktagError(str(error)) from None
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise WeaktagError("OPENAI_API_KEY holds a character that no key has. Copy the key again.")
        try:
            import openai
        except ImportError:
            raise WeaktagError("--llm needs the extra weaktag[llm]: pip install openai.") from None
        # A redirect would take the text to another server, and so would a proxy unless the text is encrypted.
        http = openai.DefaultHttpxClient(follow_redirects=False, trust_env=self.url.lower().startswith("https:"))
        self._client = openai.OpenAI(
            base_url=self.url, api_key=self._key or "none", max_retries=RETRIES, http_client=http
        )
        self._parameters = frozenset({"max_tokens", "temperature", "json_schema"})
        self._timeout: float | None = None
        self._lock = threading.Lock()
        self.used = Counter({"requests": 0, "input_tokens": 0, "output_tokens": 0})
        """What the replies so far have taken. Tokens are estimated where the server does not count them."""

    def reply(self, messages: Sequence[Mapping[str, str]], schema: Mapping[str, Any], *, again: bool = False) -> str:
        """The model's reply. When asked `again`, it gets more room and is free to reply otherwise.

        Raises:
            NoAnswer: This request failed, and another may not.
            WeaktagError: The key, the model or the address is wrong, or the account has no credit.
        """
        began, body = time.monotonic(), self._completion(messages, schema, again)
        try:
            completion = json.loads(body)
            choice = completion["choices"][0]
            content, refusal = choice["message"].get("content") or "", choice["message"].get("refusal")
            content = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
            usage = completion.get("usage") or {}
            read, written = (int(usage.get(key) or 0) for key in ("prompt_tokens", "completion_tokens"))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise NoAnswer("got something that is no chat completion") from None
        sent = " ".join(message["content"] for message in messages)
        with self._lock:
            self.used.update(requests=1, input_tokens=read or tokens(sent), output_tokens=written or tokens(content))
            # A server may take its requests one by one, so a request can wait for all the others.
            self._timeout = max(self._timeout or LEAST_TIMEOUT, min(600, 2 * PARALLEL * (time.monotonic() - began)))
        # Ollama cuts a prompt that exceeds its context, and only the count shows it. No word is less than a token.
        if _SMALLEST_CONTEXT <= read < 0.9 * len(sent.split()) + len(_UNSPACED.findall(sent)) / 5:
            fix = "raise its context length, as with OLLAMA_CONTEXT_LENGTH, or shorten the guidelines"
            raise NoAnswer(f"was cut to {read:,} tokens by the server: {fix}", final=True)
        if refusal or choice.get("finish_reason") == "content_filter":
            raise NoAnswer("was refused by the model", final=True)
        if choice.get("finish_reason") == "length":
            raise NoAnswer("got a reply that is cut off")
        return content

    def _completion(self, messages: Any, schema: Mapping[str, Any], again: bool) -> str:
        import openai

        parameters, limit = self._parameters, _LONG_REPLY_TOKENS if again else _REPLY_TOKENS
        strict = {"name": "entities", "strict": True, "schema": schema}
        forms: dict[str, dict[str, Any]] = {
            "max_tokens": {"max_tokens": limit},
            "max_completion_tokens": {"max_completion_tokens": limit},
            "temperature": {"temperature": 0.5 if again else 0},
            "json_schema": {"response_format": {"type": "json_schema", "json_schema": strict}},
            "json_object": {"response_format": {"type": "json_object"}},
        }
        while True:
            try:
                return self._client.chat.completions.with_raw_response.create(
                    model=self.model,
                    messages=messages,
                    timeout=openai.Timeout(self._timeout or FIRST_TIMEOUT, connect=5),
                    **{key: value for name in sorted(parameters) for key, value in forms[name].items()},
                ).text
            except openai.APIConnectionError as error:
                if type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout", "ProxyError"):
                    fix = "Start it, or correct --llm-url."
                    cause = self._quoted(str(error.__cause__))
                    raise WeaktagError(f"Cannot reach the server {self.url} ({cause}). {fix}") from None
                raise NoAnswer("timed out or was broken off", replied=False) from None
            except openai.APIStatusError as error:
                status, said = error.status_code, _message(error.body)
                refused = {name for name in parameters if re.search(_PARAMETERS[name][0], said, re.IGNORECASE)}
                if status not in (400, 422) or not refused:
                    raise self._failure(status, self._quoted(said), str(error.code)) from None
            parameters = parameters - refused | {then for name in refused if (then := _PARAMETERS[name][1])}
            if self._timeout is None:  # Once the server has replied, a refusal is about one text.
                self._parameters = parameters

    def _failure(self, status: int, said: str, code: str) -> Exception:
        if status in (401, 403):
            fix = "Check OPENAI_API_KEY." if self._key else "Set OPENAI_API_KEY to your key."
        elif status == 402 or code == "insufficient_quota":
            fix = "The account has no credit left. Add some, and run the command again."
        elif status < 400:
            fix = "That is a redirect, and your text goes only where you send it. Give the final address as --llm-url."
        elif status < 500 and _NO_MODEL.search(said):
            fix = f"It has no model {self.model}. Correct --llm."
        elif status in (404, 405):
            fix = f"Check that it has the model {self.model}, and that --llm-url is its API, which often ends in /v1."
        else:
            busy = status in (408, 409, 429) or status >= 500
            return NoAnswer(f"got HTTP {status} ({said})", replied=not busy, final=not busy)
        return WeaktagError(f"The server {self.url} answered with HTTP {status} ({said}). {fix}")

    def _quoted(self, said: str) -> str:
        """A server may repeat the key in its error. A very short key is a placeholder."""
        said = said.replace(self._key, "[the key]") if len(self._key) > 6 else said
        return " ".join(said.split())[:200] or "no message"


def tokens(text: str) -> int:
    """About how many tokens a text is: one for every four bytes."""
    return len(text.encode(errors="replace")) // 4 + 1


def _message(body: object) -> str:
    return str((body.get("message", body) if isinstance(body, dict) else body) or "")
