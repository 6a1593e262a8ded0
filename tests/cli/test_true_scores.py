import json
from pathlib import Path

import pytest


def write(name, rows):
    records = [
        {"text": text, "spans": [[text.index(part), text.index(part) + len(part), "LOC"]]} for text, part in rows
    ]
    Path(name).write_text("\n".join(map(json.dumps, records)), encoding="utf-8")


def test_train_reports_what_tag_and_score_give_where_gold_edges_cut_words(command, tiny_encoder):
    write("train.jsonl", [("The Oslofjord ferry left early.", "Oslo"), ("Am 3. Mai in Oslo.", "3. Mai")] * 8)
    write("test.jsonl", [("The Bergenfjord ferry left early.", "Bergen"), ("Am 3. Mai in Bergen.", "3. Mai")])
    training = ["--algorithm", "simple", "--encoder", tiny_encoder, "--set", "layers=0", "--set", "steps=60"]
    scoring = ["--dev", "test.jsonl", "--test", "test.jsonl", "--language", "de"]
    trained = command("train", "train.jsonl", *scoring, *training, "--runner", "local", "-o", "run")
    assert "No word boundary can give 1 of the 2 gold entities in the test set" in trained.err

    assert command("tag", "run", "test.jsonl", "-o", "tagged.jsonl").code == 0
    afterwards = json.loads(command("score", "test.jsonl", "tagged.jsonl", "--json").out)
    assert afterwards["strict"]["recall"] == 0.5
    result = json.loads(Path("run/result.json").read_text(encoding="utf-8"))
    assert result["data"]["test"]["misfits"] == 1
    for split in ("dev", "test"):
        for key in ("strict", "relaxed", "entity_rate"):
            assert result["scores"][split][key] == pytest.approx(afterwards[key])
