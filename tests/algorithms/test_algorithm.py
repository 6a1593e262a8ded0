"""The texts here are model-written."""

from dataclasses import replace
from functools import cache

import pytest
from py3langid.langid import LanguageIdentifier

import weaktag
from weaktag.algorithms import algorithm
from weaktag.algorithms.algorithm import is_english
from weaktag.algorithms.catalogue import make_algorithm
from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.datasets.spans import Span
from weaktag.datasets.words import DEFAULT_SPLITTER

ENGLISH = {
    "prose": "The train to Madrid leaves at noon and waits for nobody .|She bought bread on her way home .",
    "tweets": "RT @mira_h : omg cant wait 4 2nite lol #blessed|smh ppl b trippin http://t.co/x8Zq|gonna b late sry",
    "titles": "Samsung Galaxy S21 Ultra 5G Smartphone 128GB Black|Nike Air Max 270 Running Shoes Size 10|"
    "Bosch 18V Cordless Drill 2-Pack|Gucci Marmont Leather Shoulder Bag",
    "biomedical": "Naloxone reverses clonidine - induced hypotension|IL-2 gene expression requires NF-kappa B",
    "chemicals": "acetylsalicylic acid|methylprednisolone|sodium valproate|cyclophosphamide|haloperidol decanoate",
    "queries": "pizza near me|weather boston|taco bell menu|hotel las vegas|sushi san jose|lasagna recipe",
    "capitals": "CHEAP SUSHI OPEN LATE|BEST BURGER DOWNTOWN|FIND ME A STEAK HOUSE",
    "numbers": "3 - 1 ( 2 - 0 )|12.5 % 1996-08-22",
}
FOREIGN = {
    "Spanish": "El tren a Madrid sale a las doce y no espera a nadie .|Ella compró pan de camino a casa .",
    "Dutch": "Het is in de winter of in de herfst te koud .|We hebben die man in Utrecht gezien .",
    "Danish": "Han tog toget for at besøge sin mor .|Det er for sent at købe brød i dag .",
    "German titles": "Nike Air Max 270 Herren Laufschuhe Größe 42 Schwarz|Bosch Akkuschrauber mit Koffer Blau",
    "Russian": "Поезд в Москву отходит в полдень .|Она купила хлеб по дороге домой .",
    "Chinese": "去 北 京 的 火 车 中 午 出 发|她 在 回 家 的 路 上 买 了 面 包",
}


@pytest.fixture(scope="module", autouse=True)
def identifier_loaded_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LanguageIdentifier, "from_model_file", cache(LanguageIdentifier.from_model_file))
        yield


def sentences(text, copies=10):
    return [sentence.split() for sentence in text.split("|")] * copies


@pytest.mark.parametrize("kind", [*ENGLISH, *FOREIGN])
def test_only_text_that_is_clearly_in_another_language_is_not_english(kind):
    assert is_english(Sentences.of(sentences((ENGLISH | FOREIGN)[kind]))) == (kind in ENGLISH)


@pytest.mark.parametrize(("spanish", "english"), [(10, True), (50, False)])
def test_all_parts_of_a_text_count(spanish, english):
    mixed = sentences(ENGLISH["prose"], 100 - spanish) + sentences(FOREIGN["Spanish"], spanish)
    assert is_english(Sentences.of(mixed)) == english


def corpus_of(text):
    record = DEFAULT_SPLITTER.segment(text.replace("|", " "))
    start = record.text.index("Madrid")
    return Corpus.of([replace(record, spans=[Span(start, start + 6, "LOC")])] * 10, complete=False)


@pytest.mark.parametrize(
    ("text", "given", "encoder"),
    [
        (ENGLISH["prose"], None, "FacebookAI/roberta-base"),
        (FOREIGN["Spanish"], None, "FacebookAI/xlm-roberta-base"),
        (FOREIGN["Spanish"], "FacebookAI/roberta-base", "FacebookAI/roberta-base"),
    ],
)
def test_the_language_decides_the_encoder_unless_the_user_does(text, given, encoder):
    assert make_algorithm("auto", {"encoder": given}).encoder_for(corpus_of(text)) == encoder


@pytest.mark.parametrize("command", ["train", "audit"])
def test_a_command_takes_the_multilingual_encoder_and_says_so(command, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(algorithm, "MULTILINGUAL_ENCODER", tiny_encoder)
    texts, settings = FOREIGN["Spanish"].split("|") * 10, {"steps": 2, "voters": 2, "layers": 0}
    made = getattr(weaktag, command)(texts, tmp_path / "out", dictionary={"LOC": ["Madrid"]}, settings=settings)
    assert made.result["model"]["encoder"] == tiny_encoder
    assert "not English" in made.result["notices"][0]
