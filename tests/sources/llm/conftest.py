import json

import pytest

import weaktag

TYPES = {"LOC": "A city", "FOOD": {"description": "Something to eat", "examples": ["sushi"]}}


@pytest.fixture
def ask(chat_server):
    """`weaktag.label` with the server's model."""

    def label(texts, **options):
        return weaktag.label(texts, **{"llm": "toy", "llm_url": chat_server.url, "guidelines": TYPES} | options)

    return label


@pytest.fixture
def flags(chat_server, tmp_path):
    (tmp_path / "types.yaml").write_text(json.dumps(TYPES))
    return ["--llm", "toy", "--llm-url", chat_server.url, "--guidelines", tmp_path / "types.yaml"]
