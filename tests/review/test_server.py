import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

from weaktag.review.background import Background
from weaktag.review.server import MOST_BODY_BYTES

ANSWER = json.dumps({"kind": "term", "text": "maize", "type": "CROP"})


def test_only_its_own_page_with_the_token_is_heard(review, serving, subtests):
    session = review()
    with serving(session, Background(session)) as server:
        address = urlsplit(server.address)

        def send(method, path, body=None, **headers):
            connection = HTTPConnection(address.hostname, address.port, timeout=30)
            connection.request(method, path, body, {"Content-Type": "application/json", **headers})
            with connection.getresponse() as response:
                return response.status, response.read().decode(), response.headers

        answers = f"{address.path}api/answers"
        refused = {
            "no token": (403, "POST", "/api/answers", ANSWER, {}),
            "a wrong token": (403, "POST", f"/{'x' * 24}/api/answers", ANSWER, {}),
            "a longer token": (403, "GET", f"{address.path[:-1]}%C3%A9/", None, {}),
            "the page without a token": (403, "GET", "/", None, {}),
            "another host": (403, "GET", answers, None, {"Host": f"localhost.example:{address.port}"}),
            "another origin": (403, "POST", answers, ANSWER, {"Origin": "http://127.0.0.1:1"}),
            "no origin": (403, "POST", answers, ANSWER, {"Origin": "null"}),
            "too long": (413, "POST", answers, None, {"Content-Length": str(MOST_BODY_BYTES + 1)}),
            "not JSON": (422, "POST", answers, "{", {}),
            "another kind": (422, "POST", answers, ANSWER.replace("term", "poem"), {}),
            "another type": (400, "POST", answers, ANSWER.replace("CROP", "TREE"), {}),
            "no model yet": (400, "POST", f"{address.path}api/tag", '{"text": "maize"}', {}),
            "the code": (404, "GET", f"{address.path}../server.py", None, {}),
        }
        for name, (expected, method, path, body, headers) in refused.items():
            with subtests.test(name):
                assert send(method, path, body, **headers)[0] == expected
        assert not session.history()

        status, _, headers = send("GET", address.path)
        assert (status, address.hostname) == (200, "127.0.0.1")
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        status, content, _ = send("POST", answers, ANSWER, Origin=f"http://{address.netloc}")
        assert (status, json.loads(content)["line"]) == (200, 2)
