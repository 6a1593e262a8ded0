import numpy as np
import pytest

import weaktag
from weaktag.datasets.corpus import Sentences
from weaktag.errors import WeaktagError
from weaktag.models.exports import huggingface
from weaktag.models.heads import marginals
from weaktag.models.tagger import Tagger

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
    biased = marginals(*tagger.predictions(word), word, np.array([0.5, 0, 0]))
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
