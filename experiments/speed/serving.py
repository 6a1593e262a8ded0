"""The last part of `benchmark.py`: `--tiny` and spaCy's small CNN behind weaktag's server, a sentence in each request.

The clients share the machine, so requests are counted for each second of the server's own CPU time as well.
"""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import psutil

SERVERS = {"tiny": ["-m", "weaktag", "serve", "tiny", "--port", "0"], "spaCy's small CNN": [__file__, "spacy"]}


def serve_spacy() -> None:
    import spacy
    from small_baselines import train_spacy

    from weaktag.commands.serve import Server
    from weaktag.datasets.files import read_corpus
    from weaktag.platform.loopback import listen, until_stopped

    if not Path("cnn").exists():
        train_spacy([read_corpus("train.jsonl", complete=True)], Path("cnn"), seed=0)
    nlp = spacy.load("cnn")

    def span(entity: Any) -> dict[str, Any]:
        return {"start": entity.start_char, "end": entity.end_char, "label": entity.label_, "text": entity.text}

    def tag(texts: list[str], threshold: float) -> list[dict[str, Any]]:
        return [{"text": doc.text, "spans": list(map(span, doc.ents))} for doc in nlp.pipe(texts)]

    with until_stopped(), listen(0) as listener:
        server = Server(tag, [], listener, 1_000_000)
        print(server.address, flush=True)
        server.run([listener])


async def client(port: int, texts: Iterator[str], end: float, answers: Counter[bool]) -> None:
    """Counts the right and the wrong answers. A library's client would take more time than the server."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    while time.monotonic() < end:
        body = json.dumps({"texts": [text := next(texts)]}).encode()
        writer.write(b"POST /tag HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        head = await reader.readuntil(b"\r\n\r\n")
        answer = json.loads(await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0])))
        answers[head.startswith(b"HTTP/1.1 200") and [record["text"] for record in answer] == [text]] += 1
    writer.close()


async def under_load(server: psutil.Process, port: int, texts: Iterator[str], clients: int, seconds: float) -> str:
    answers, before, end = Counter[bool](), sum(server.cpu_times()[:2]), time.monotonic() + seconds
    asking, memory = asyncio.gather(*(client(port, texts, end, answers) for _ in range(clients))), []
    for _ in range(4):
        await asyncio.sleep(seconds / 4)
        memory.append(f"{server.memory_info().rss / 1e6:.0f}")
    await asking
    rates = (f"{answers[True] / spent:,.0f}" for spent in (seconds, sum(server.cpu_times()[:2]) - before))
    return " | ".join([str(clients), *rates, str(answers[False]), ", ".join(memory)])


def main(seconds: float) -> None:
    print(
        "\n| serve | Clients | Requests a second | A CPU second | Errors | MB after each quarter |\n" + "|---" * 6 + "|"
    )
    for name, arguments in SERVERS.items():
        texts = cycle(Path("1.txt").read_text(encoding="utf-8").splitlines())
        with psutil.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as server:
            try:
                port = int(server.stdout.readline().rpartition(":")[2])
                for clients, duration in ((1, seconds / 10), (50, seconds)):
                    row = asyncio.run(under_load(server, port, texts, clients, duration))
                    print(f"| {name} | {row} |", flush=True)
            finally:
                server.terminate()


if __name__ == "__main__":
    serve_spacy() if sys.argv[1] == "spacy" else main(float(sys.argv[1]))
