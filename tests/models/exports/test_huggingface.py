import numpy as np
import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import weaktag
from weaktag.datasets.corpus import Sentences
from weaktag.errors import WeaktagError
from weaktag.models.exports import huggingface
from weaktag.models.tagger import Tagger
from weaktag.plugin import marginals

TEXTS = [
    "We ate apple pie in New York.",
    "The ferry to (Oslo) leaves at noon, then to Lisbon, Vienna/Madrid  and Oslofjorden!",
    "They sell bread, salmon and <s> unpasteurised cheese [SEP] at the market",
]


@pytest.mark.parametrize(("encoder", "layers"), [("tiny_encoder", "all"), ("tiny_roberta", 1)])
def test_the_documented_pipeline_finds_the_taggers_spans(encoder, layers, request, tagger_of, documented, tmp_path):
    settings = {"encoder": request.getfixturevalue(encoder), "layers": layers, "steps": 15, "learning_rate": 5e-4}
    tagger_of(outside_bias=0.5, **settings).save(tmp_path / "run")
    weaktag.export("run", "exported", format="huggingface")
    names, tagger = {}, Tagger.load(tmp_path / "run")
    exec(documented("Hugging Face"), names)
    assert "weaktag" not in "".join(path.read_text() for path in tmp_path.glob("exported/huggingface/*config.json"))

    for record in tagger.tag(TEXTS):
        assert record["spans"]
        found = [(each["start"], each["end"], each["entity_group"]) for each in names["ner"](record["text"])]
        assert found == [(span["start"], span["end"], span["label"]) for span in record["spans"]]

    word = Sentences.of([["Oslo"]])
    biased = marginals(*tagger.predictions(word), word, np.array([0.5, 0, 0])).numpy()
    assert names["ner"]("Oslo", ignore_labels=[])[0]["score"] == pytest.approx(biased.max(), abs=1e-4)
    quoted = "It rained in “Oslo” all week."
    assert "Oslo" in [quoted[each["start"] : each["end"]] for each in names["ner"](quoted)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": 0}, "frozen encoder.*--format huggingface"),
        ({"layers": 1, "decoder": "crf", "members": 2}, "CRF.*ensemble of 2.*--format huggingface"),
        ({"encoder": "bilstm"}, "BiLSTM.*--encoder FacebookAI/roberta-base"),
    ],
)
def test_a_model_that_the_pipeline_cannot_run_is_refused_with_a_way_out(settings, message, tagger_of, tiny_distilbert):
    with pytest.raises(WeaktagError, match=message):
        huggingface.check(tagger_of(**{"encoder": tiny_distilbert, "steps": 1} | settings))


def test_markup_in_a_types_name_stays_text_in_the_card(tmp_path):
    names = [
        "<img src=x onerror=alert(1)>",
        "a|b",
        "[link](http://x) *b* `c` _d_ &amp; \\",
        "Dish_Name",
        "\x1b[2J\n# Z",
    ]
    each = dict.fromkeys(("precision", "recall", "f1"), 0.5)
    result = {
        "algorithm": "simple",
        "data": {"train": {"sentences": 1, "words": 2, "entities": 1}},
        "labels": {"sources": [{"name": "<b>terms.tsv"}]},
        "trained_on_dev": False,
        "scores": {"test": {"strict": each, "types": dict.fromkeys(names, each)}},
    }
    huggingface.write_card(tmp_path, "FacebookAI/roberta-base", names, result, None)
    card = ModelCard.load(tmp_path / "README.md")
    assert (card.data.base_model, huggingface.card_is_edited(tmp_path)) == ("FacebookAI/roberta-base", False)

    lines = [token.children for token in MarkdownIt().enable("table").parse(card.text) if token.type == "inline"]
    assert {part.type for line in lines for part in line} == {"text", "code_inline"}
    texts, shown = [line[0].content for line in lines], [*names[:-1], r"\x1b[2J\n# Z"]
    assert texts[0] == f"A tagger of {', '.join(shown)}"
    assert set(shown) <= set(texts)
