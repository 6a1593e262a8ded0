"""The routes: `POST /tag`, `GET /health`, and their OpenAPI docs. Every refusal is `{"error": MESSAGE}`."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel, ConfigDict, Field
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

import weaktag
from weaktag.errors import OptionError, WeaktagError
from weaktag.platform.loopback import is_foreign
from weaktag.platform.serving.batching import Batcher, Records, Tag, in_parts
from weaktag.validation import validated

SECONDS_TO_SEND = 60
_EXAMPLE: dict[str, Any] = {"texts": ["We ate apple pie in New York."]}
_SEND = f"Send JSON such as {json.dumps(_EXAMPLE)}."


class TagRequest(BaseModel):
    model_config = ConfigDict(strict=True, json_schema_extra={"examples": [_EXAMPLE], "additionalProperties": False})

    texts: list[str] = Field(fail_fast=True, description="Raw text. Each may have many sentences.")
    threshold: float = Field(0.0, ge=0, le=1, description="Spans with a lower score are left out.")


class Entity(BaseModel):
    """Offsets count code points, and the end is excluded. Spans may nest, and a dictionary may add fields."""

    model_config = ConfigDict(extra="allow")

    start: int
    end: int
    label: str
    text: str
    score: float
    id: str | None = Field(None, description="Present if a dictionary in the tagger gives one.")
    id_score: float | None = Field(None, description="How near the span is to that id's term.")


class TaggedText(BaseModel):
    text: str
    spans: list[Entity]


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    types: list[str]


class Refusal(BaseModel):
    error: str


def application(tag: Tag, types: Sequence[str], *, max_bytes: int, loopback: bool) -> ASGIApp:
    """With `loopback`, a request must also be addressed to this machine by a loopback name."""
    batcher = Batcher(tag)
    # FastAPI's own page of docs would load its scripts from another site.
    app: FastAPI = FastAPIOffline(title="weaktag", version=weaktag.__version__, redoc_url=None)
    refusals = {400: "It is not JSON.", 413: f"It has over {max_bytes:,} bytes.", 422: "A field or a text is wrong."}
    body = {"required": True, "content": {"application/json": {"schema": TagRequest.model_json_schema()}}}

    # The body is read here and not by FastAPI, which sets no limit and would refuse what `curl -d` sends.
    @app.post(
        "/tag",
        summary="Find the entities in each text",
        description=f"A request may have up to {max_bytes:,} bytes.",
        response_model=list[TaggedText],
        responses={status: {"model": Refusal, "description": cause} for status, cause in refusals.items()},
        openapi_extra={"requestBody": body},
    )
    async def tag_texts(request: Request) -> Response:
        asked = _parsed(await _body(request, max_bytes))
        records: Records = []
        for part in in_parts(asked.texts):  # One at a time, so that a long request takes turns with the others.
            if records and await request.is_disconnected():
                break
            try:
                records += await batcher.tag(part, asked.threshold)
            except WeaktagError as error:
                raise HTTPException(422, str(error)) from None
        return JSONResponse(records)

    @app.get("/health", summary="Check that the tagger is loaded, and list its types")
    async def health() -> Health:
        return Health(types=list(types))

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> Response:
        hint = ". There are POST /tag, GET /health and GET /docs." if error.status_code in (404, 405) else ""
        return JSONResponse({"error": error.detail + hint}, error.status_code, error.headers)

    @app.exception_handler(Exception)
    async def fail(request: Request, error: Exception) -> Response:
        return JSONResponse({"error": "The tagger failed on this request. The server's log has the cause."}, 500)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if is_foreign(Headers(scope=scope), loopback):
            where = " Ask at 127.0.0.1 or localhost, or name another address with --host." if loopback else ""
            await JSONResponse({"error": f"Requests from other sites are refused.{where}"}, 403)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return guarded


async def _body(request: Request, max_bytes: int) -> bytes:
    body, chunks, stated = bytearray(), request.stream(), int(request.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(SECONDS_TO_SEND):
            while max(stated, len(body)) <= max_bytes:
                if not (chunk := await anext(chunks)):
                    return bytes(body)
                body += chunk
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The request did not arrive whole within {SECONDS_TO_SEND} seconds.") from None
    # A client that is cut off while it sends sees a broken pipe, and not the message.
    with suppress(TimeoutError, ClientDisconnect):
        async with asyncio.timeout(1):
            async for _ in chunks:
                pass
    raise HTTPException(413, f"A request may have up to {max_bytes:,} bytes. Send fewer texts, or raise --max-bytes.")


def _parsed(body: bytes) -> TagRequest:
    try:
        given = json.loads(body)
        json.dumps(given, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        raise HTTPException(422, f"{error.object[error.start]!a} is half of a character. Remove it.") from None
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The request is not JSON in UTF-8 ({error}). {_SEND}") from None
    if not isinstance(given, dict):
        raise HTTPException(422, f"The request is not an object. {_SEND}")
    for name in sorted(given.keys() - TagRequest.model_fields.keys()):
        raise HTTPException(422, f"The field {name!r:.60} is neither 'texts' nor 'threshold'. {_SEND}")
    try:
        return validated(TagRequest, given)
    except OptionError as error:
        place = error.name + "".join(f"[{step}]" for step in error.place[1:])
        raise HTTPException(422, f"{error.message(place)} {_SEND}") from None
