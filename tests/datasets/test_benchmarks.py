import hashlib
import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import islice

import pytest

from weaktag.datasets import benchmarks
from weaktag.datasets.benchmarks import BENCHMARKS, find, load
from weaktag.datasets.files import read_corpus, read_records
from weaktag.errors import WeaktagError

public = pytest.mark.skipif(not os.environ.get("WEAKTAG_MIRROR"), reason="needs the public corpora in WEAKTAG_MIRROR")


@public
@pytest.mark.parametrize("name", BENCHMARKS)
def test_every_split_can_be_read(name):
    weak = BENCHMARKS[name].sources[-1:] or ["train"]
    for split in {*weak, "gold", "dev", "test"} & set(BENCHMARKS[name].splits):
        assert any(record.spans for record in islice(read_records(f"{name}:{split}"), 50))


@public
def test_a_benchmarks_sources_label_its_text_and_hold_no_gold():
    train, chatgpt, gold = (list(islice(read_records(f"conll03-ds:{it}"), 50)) for it in ("train", "chatgpt", "gold"))
    assert [record.text for record in train] == [record.text for record in chatgpt] == [record.text for record in gold]
    assert not any(record.spans for record in train)
    assert [record.spans for record in chatgpt] != [record.spans for record in gold]


@public
def test_dev_splits_have_the_papers_word_counts():
    # Table 1 of the CuPUL paper, which prints Wikigold's 597 as 579.
    counts = {"conll03-kb": 475, "twitter": 719, "ontonotes": 1090, "wikigold": 597, "webpage": 120, "bc5cdr": 533}
    for name, count in (counts | {"qtl": 952}).items():
        assert load(f"{name}:dev").sentences.word_count == count
    assert load("qtl:dev").types == ("Trait",)


@public
def test_gold_training_labels_are_kept_apart():
    weak, gold, text = (read_corpus(name, complete=True) for name in ("wikigold", "wikigold:gold", "wikigold:text"))
    assert weak.sentences.digest == gold.sentences.digest == text.sentences.digest
    assert (weak.complete, gold.complete, text.complete) == (False, True, False)
    assert weak.entities != gold.entities
    assert text.entities == ()


@public
def test_holdout_is_what_dev_leaves():
    dev, holdout, valid = (list(read_records(f"webpage:{split}")) for split in ("dev", "holdout", "valid"))
    assert (len(dev), dev + holdout) == (20, valid)


@public
def test_one_file_is_cut_into_training_and_validation_text_between_two_abstracts():
    train, valid = ({it.fields["doc_id"] for it in read_records(f"genia:{split}")} for split in ("text", "valid"))
    assert train and valid and train.isdisjoint(valid)


@public
def test_a_dictionary_is_a_folder_of_types():
    assert {"Chemical.txt", "Disease.txt"} <= {path.name for path in BENCHMARKS["bc5cdr"].dictionary().iterdir()}
    assert BENCHMARKS["forum-drugs"].dictionary().name == "drugs_patterns.jsonl"


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("webpage:gold", "no gold training labels"),
        ("qtl", "train.txt and types.txt.*--tag-column 3"),
        ("wikigold:tset", "Did you mean.*test"),
        ("wikigolf", "Did you mean wikigold"),
    ],
)
def test_what_is_not_there_is_explained(reference, message):
    with pytest.raises(WeaktagError, match=message):
        load(reference)


def test_an_existing_path_wins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find("Twitter:dev") == (BENCHMARKS["twitter"], "dev")
    (tmp_path / "twitter").mkdir()
    assert find("twitter") is None


def test_a_changed_file_in_the_mirror_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("WEAKTAG_MIRROR", str(tmp_path))
    with pytest.raises(WeaktagError, match="is missing"):
        load("wikigold:test")
    path = tmp_path / "liyp0095/CuPUL/data/Wikigold/test.txt"
    path.parent.mkdir(parents=True)
    path.write_text("Oslo B-LOC\n")
    with pytest.raises(WeaktagError, match="SHA-256"):
        load("wikigold:test")


def test_a_download_is_checked_and_kept(tmp_path, monkeypatch):
    key, content = ("liyp0095/CuPUL", "data/Wikigold/test.txt"), b"Oslo B-LOC\n"
    served = tmp_path / "served" / key[0] / "commit" / key[1]
    served.parent.mkdir(parents=True)
    monkeypatch.delenv("WEAKTAG_MIRROR", raising=False)
    monkeypatch.setenv("WEAKTAG_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(benchmarks._pins(), key, ("commit", hashlib.sha256(content).hexdigest()))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")) as server:
        monkeypatch.setattr(benchmarks, "_HOST", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            served.write_bytes(b"Oslo B-PER\n")
            with pytest.raises(WeaktagError, match=r"(?s)Could not download.*SHA256"):
                load("wikigold:test")
            served.write_bytes(content)
            assert load("wikigold:test").types == ("LOC",)
        finally:
            server.shutdown()
    assert load("wikigold:test").types == ("LOC",)
