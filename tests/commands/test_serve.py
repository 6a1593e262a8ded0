import asyncio
import json
import re
import shlex
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import weaktag
from weaktag.commands.serve import Server
from weaktag.errors import WeaktagError
from weaktag.platform.loopback import is_foreign, listen
from weaktag.platform.serving import endpoint
from weaktag.platform.serving.batching import BATCH_CHARACTERS, Batcher

TEXTS = ["We ate apple pie in New York last night. It rained in Oslo all week.", "", "😀 They sell rice\nin Rome."]
LIMIT = 100_000


def echo(texts, threshold):
    if "refused" in texts:
        raise WeaktagError("That text is refused.")
    if "fatal" in texts:
        raise RuntimeError("a secret")
    return [{"text": text, "spans": [], "threshold": threshold} for text in texts]


def ask(address, body=None, path="/tag", method="POST", **headers):
    with closing(HTTPConnection(address.removeprefix("http://"), timeout=60)) as connection:
        connection.request(method, path, json.dumps(body) if isinstance(body, dict | list) else body, headers)
        response = connection.getresponse()
        return response.status, json.load(response)


@pytest.fixture
def serving():
    """Starts the real server in a thread, around a function that tags, and gives its address."""
    with ExitStack() as stack:

        def start(tag=echo):
            listener = stack.enter_context(listen(0))
            server = Server(tag, ["LOC"], listener, LIMIT)
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return server.address

        yield start


def installed_by_the_dockerfile():
    manual = (Path(__file__).parents[2] / "docs" / "deploy.md").read_text(encoding="utf-8").replace("\\\n", "")
    wanted, names = shlex.split(re.search(r"RUN pip install --no-cache-dir (.*)", manual)[1]), {"weaktag"}
    while wanted:
        if (name := canonicalize_name(Requirement(wanted.pop()).name)) not in names:
            names.add(name)
            needed = map(Requirement, requires(name) or ())
            wanted += [it.name for it in needed if not it.marker or it.marker.evaluate({"extra": ""})]
    return names


def test_an_export_is_served_with_only_the_dockerfiles_libraries_until_sigterm(released):
    released("e37006e")
    installed = installed_by_the_dockerfile()
    others = [name for name, of in packages_distributions().items() if installed.isdisjoint(map(canonicalize_name, of))]
    assert "torch" in others
    program = f"import sys; sys.modules |= dict.fromkeys({others} - sys.modules.keys()); import weaktag.__main__"
    arguments = [sys.executable, "-c", program, "serve", "export-crf", "--port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            address, tagger = server.stdout.readline().strip(), weaktag.load("export-crf")
            assert address.startswith("http://127.0.0.1:"), server.stderr.read()
            everything, sure = tagger.tag(TEXTS), tagger.tag(TEXTS, threshold=0.99)
            assert everything != sure
            assert ask(address, {"texts": TEXTS}) == (200, everything)
            assert ask(address, {"texts": TEXTS, "threshold": 0.99}) == (200, sure)
            assert ask(address, path="/health", method="GET") == (200, {"status": "ok", "types": ["FOOD", "LOC"]})
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.wait() == 0
        assert "Traceback" not in server.stderr.read()


def test_a_bad_request_gets_its_status_and_cause_and_the_next_is_served(serving):
    address, large = serving(), b'{"texts": ["' + b"a" * 50 * LIMIT + b'"]}'
    cases = [
        (400, "not JSON", {"body": b"Oslo"}),
        (400, "not JSON", {"body": None}),
        (400, "UTF-8", {"body": b'{"texts": ["caf\xe9"]}'}),
        (400, "not JSON", {"body": b"[" * LIMIT}),
        (422, "not an object", {"body": ["Oslo"]}),
        (422, "texts is missing", {"body": {}}),
        (422, "'text' is neither", {"body": {"text": "Oslo"}}),
        (422, "texts is 'Oslo'. It should be a valid list", {"body": {"texts": "Oslo"}}),
        (422, "texts[1] is 7", {"body": {"texts": ["Oslo", 7]}}),
        (422, "half of a character", {"body": {"texts": ["\ud83d"]}}),
        (422, "threshold is 90", {"body": {"texts": [], "threshold": 90}}),
        (422, "threshold is nan", {"body": b'{"texts": [], "threshold": NaN}'}),
        (422, "That text is refused", {"body": {"texts": ["refused"]}}),
        (500, "The server's log", {"body": {"texts": ["fatal"]}}),
        (413, "100,000 bytes", {"body": large, "Connection": "close"}),
        (413, "100,000 bytes", {"body": iter([large])}),
        (404, "POST /tag", {"path": "/"}),
        (405, "POST /tag", {"method": "GET"}),
        (403, "other sites", {"body": {"texts": []}, "Origin": "null"}),
        (403, "--host", {"body": {"texts": []}, "Host": "localhost.invalid"}),
    ]
    for status, cause, request in cases:
        given, answer = ask(address, **request)
        assert (given, cause in answer["error"]) == (status, True), answer
    for body in ({"texts": ["Oslo"]}, iter([b'{"texts"', b': ["Oslo"]}']), b'\xef\xbb\xbf{"texts": ["Oslo"]}'):
        assert ask(address, body) == (200, echo(["Oslo"], 0))
    assert ask(address, {"texts": []}) == (200, [])


def test_a_request_that_never_arrives_whole_is_ended(serving, monkeypatch):
    monkeypatch.setattr(endpoint, "SECONDS_TO_SEND", 0.01)
    assert ask(serving(), b"{", **{"Content-Length": "2"})[0] == 408


def test_beyond_loopback_any_name_may_be_asked_but_not_by_another_sites_page():
    assert not is_foreign({"host": "tagger:8000"}, loopback=False)
    assert not is_foreign({"host": "tagger", "origin": "https://tagger"}, loopback=False)
    assert is_foreign({"host": "tagger", "origin": "https://other"}, loopback=False)


def batches_and_answers(*requests):
    batches = []

    async def together():
        batcher = Batcher(lambda texts, threshold: batches.append(texts) or echo(texts, threshold))
        return await asyncio.gather(*(batcher.tag(*request) for request in requests), return_exceptions=True)

    return batches, asyncio.run(together())


def test_requests_that_arrive_together_share_a_batch_if_they_fit_and_have_one_threshold():
    long = "x" * BATCH_CHARACTERS
    requests = [(["a", "b"], 0), (["c"], 0.5), ([long], 0), (["d"], 0), (["e"], 0.5)]
    batches, answers = batches_and_answers(*requests)
    assert batches == [["a", "b", "d"], ["c", "e"], [long]]
    assert answers == [echo(*request) for request in requests]


def test_a_text_that_fails_harms_no_other_request_in_its_batch():
    batches, (first, failed, last) = batches_and_answers((["a"], 0), (["fatal"], 0), (["b"], 0))
    assert batches[0] == ["a", "fatal", "b"]
    assert (first, type(failed), last) == (echo(["a"], 0), RuntimeError, echo(["b"], 0))


def test_health_and_a_short_request_are_answered_in_the_middle_of_a_long_one(serving):
    begun, checked, order = threading.Event(), threading.Event(), []
    short = HTTPConnection(
        (address := serving(lambda texts, threshold: held(texts) or echo(texts, threshold))).removeprefix("http://")
    )

    def held(texts):
        order.extend(text[0] for text in texts)
        begun.set()
        checked.wait(60)

    texts = [letter * BATCH_CHARACTERS for letter in "abc"]
    with ThreadPoolExecutor() as pool, closing(short):
        long = pool.submit(ask, address, {"texts": texts})
        begun.wait(60)
        short.request("POST", "/tag", json.dumps({"texts": ["short"]}))
        assert ask(address, path="/health", method="GET")[0] == 200
        checked.set()
        assert short.getresponse().status == 200
        assert long.result() == (200, echo(texts, 0))
    assert order.index("s") < order.index("c")


def test_the_docs_state_the_limit_and_send_a_request_without_another_site(serving, browser):
    address, asked = serving(), []
    with browser.new_page() as page:
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{address}/docs")
        page.get_by_text("Find the entities in each text").click()
        page.get_by_text("A request may have up to 100,000 bytes.").wait_for()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response(f"{address}/tag") as answer:
            page.get_by_role("button", name="Execute").click()
        assert answer.value.json()[0]["text"] == "We ate apple pie in New York."
    assert all(url.startswith((address, "data:")) for url in asked)


def test_a_taken_port_and_a_missing_tagger_are_refused(refusal):
    with listen(0) as taken:
        assert "Choose another with --port" in refusal("serve", "run", "--port", taken.getsockname()[1])
    assert "run does not exist" in refusal("serve", "run", "--port", 0)


def test_a_run_is_refused_where_torch_is_missing(refusal, released, monkeypatch):
    released("e37006e")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "weaktag export" in refusal("serve", "run", "--port", 0)
