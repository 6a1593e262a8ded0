import json
import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.datasets.corpus import Sentences
from weaktag.errors import WeaktagError
from weaktag.models.networks.network import silent
from weaktag.models.networks.pretrained import MASKED_SHARE, Pretrained, locate, piece_forms, refilled
from weaktag.models.tagger import Tagger
from weaktag.models.training.loop import execute


@pytest.fixture
def folder(tiny_distilbert, tmp_path):
    return Path(shutil.copytree(tiny_distilbert, tmp_path / "encoder"))


def test_a_folder_is_pinned_to_its_content(folder, tiny_distilbert):
    assert locate(str(folder)).revision == locate(tiny_distilbert).revision
    weights = load_file(folder / "model.safetensors")
    save_file({name: values + 1 for name, values in weights.items()}, folder / "model.safetensors")
    assert locate(str(folder)).revision != locate(tiny_distilbert).revision


def test_an_encoder_with_weights_missing_is_refused_and_not_filled_at_random(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({name: weights[name] for name in weights if ".layer.1." not in name}, folder / "model.safetensors")
    with pytest.raises(WeaktagError, match="16 of its weights are missing"):
        _ = Pretrained(str(folder), None, "cpu").model


def test_an_encoder_without_its_tokenizer_is_refused(folder):
    for path in folder.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(WeaktagError, match="tokenizer's files are missing"):
        _ = Pretrained(str(folder), None, "cpu").tokenizer


@pytest.mark.parametrize(("config", "cause"), [("{", "JSON"), ('{"model_type": "t5"}', "not a text encoder")])
def test_what_is_no_encoder_gets_a_message(config, cause, tmp_path):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(WeaktagError, match=f"Cannot load the encoder.*{cause}"):
        locate(str(tmp_path))


def untrained(folder, kind, tokenizer, **sizes):
    from transformers import AutoConfig, AutoModel

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16} | sizes
    if kind == "xlnet":
        sizes = {"d_model": 16, "n_layer": 2, "n_head": 2, "d_inner": 16}
    AutoModel.from_config(AutoConfig.for_model(kind, vocab_size=len(tokenizer), **sizes)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def pieces(pretrained, *words):
    return pretrained.tokenizer.convert_ids_to_tokens(pretrained.pieces(Sentences.of([words])).ids.tolist())


@pytest.fixture
def unspaced(tmp_path):
    """Like ModernBERT: a byte-level tokenizer with no class of its own, which ignores `add_prefix_space`."""
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    learner = ByteLevelBPETokenizer()
    learner.train_from_iterator(["The ferry leaves Oslo today"] * 2, special_tokens=["<pad>"], show_progress=False)
    learner.save(str(tmp_path / "learnt.json"))
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(tmp_path / "learnt.json"), pad_token="<pad>")
    special = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
    return untrained(tmp_path / "encoder", "modernbert", tokenizer, **special)


def test_words_get_the_pieces_of_running_text_though_the_tokenizer_ignores_the_request(unspaced, tagger_of, tmp_path):
    tagger = tagger_of(encoder=unspaced, layers=0, steps=1)
    tagger.save(tmp_path / "model")
    for pretrained in (tagger.pretrained, Tagger.load(tmp_path / "model").pretrained):
        assert pieces(pretrained, "leaves", "Oslo") == ["Ġleaves", "ĠOslo"]


@pytest.mark.parametrize("kind", ["bert", "modernbert", "albert", "distilbert"])
def test_autos_student_keeps_two_thirds_of_the_layers_and_loads_again(kind, tiny_encoder, toy, runner, tmp_path):
    special = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
    tokenizer = Pretrained(tiny_encoder, None, "cpu").tokenizer
    encoder = untrained(tmp_path / "encoder", kind, tokenizer, num_hidden_layers=3, **special)
    auto = make_algorithm("auto", {"encoder": encoder, "effort": "best", "voters": 1, "steps": 2})
    task = auto.task(toy.train, None, 0, "cpu")
    [student] = auto.train(task, runner).members
    assert [fit.architecture.depth for fit in runner.fits] == [3, 2]
    tagger = Tagger.of(task.architecture, [runner.weights[student.key]])
    tagger.save(tmp_path / "model")
    before, after = (it.predictions(toy.dev.sentences)[0].emissions for it in (tagger, Tagger.load(tmp_path / "model")))
    assert np.array_equal(before, after)


def test_a_tagger_that_was_trained_without_the_spaces_keeps_its_pieces(unspaced):
    assert "ĠOslo" not in pieces(Pretrained(unspaced, None, "cpu"), "leaves", "Oslo")


@pytest.mark.parametrize("layers", [0, 1])
@pytest.mark.parametrize("kind", ["xlnet", "deberta", "deberta-v2"])
def test_other_encoders_train_and_tag_a_long_sentence_in_bfloat16(kind, layers, tiny_encoder, fit_of, tmp_path):
    sizes = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}
    encoder = untrained(tmp_path, kind, Pretrained(tiny_encoder, None, "cpu").tokenizer, **sizes)
    fit = fit_of(encoder=encoder, layers=layers, steps=2, precision="bfloat16")
    tagger = Tagger.of(fit.architecture, [execute(fit, None, lambda event: None)[1]], precision="bfloat16")
    (prediction,) = tagger.predictions(Sentences.of([["ship"] * 300, ["Oslo"]]))
    assert np.isfinite(prediction.emissions).all()
    assert prediction.emissions.any(1).tolist() == [True] * 301


def test_an_encoder_with_too_few_positions_is_refused(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 4}))
    with pytest.raises(WeaktagError, match="reads only 4 pieces"):
        locate(str(folder))


@pytest.mark.skipif(find_spec("sentencepiece") is not None, reason="sentencepiece is installed")
def test_a_tokenizer_that_needs_sentencepiece_says_so(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "deberta-v2"}')
    (tmp_path / "spm.model").write_bytes(b"\n\x0e\n\x05[PAD]\x15\0\0\0\0\x18\x03")
    with pytest.raises(WeaktagError, match="pip install sentencepiece protobuf"):
        locate(str(tmp_path))


def test_refilled_pieces_keep_capitals_and_word_starts(fit_of, network_of, tiny_roberta):
    network, feed = network_of(fit_of(encoder=tiny_roberta, layers="all"))
    pieces, tokenizer = feed.pieces, network.pretrained.tokenizer
    ids = refilled(pieces, network.pretrained, "float32", np.random.default_rng(0), silent)
    changed = np.flatnonzero(ids != pieces.ids)
    assert 0.02 < len(changed) / len(ids) < MASKED_SHARE * 1.2
    for place in changed:
        old, new = (tokenizer.decode([each[place]]) for each in (pieces.ids, ids))
        assert (old[0] == " ", old.strip()[:1].isupper()) == (new[0] == " ", new.strip()[:1].isupper())
        assert not {pieces.ids[place], ids[place]} & set(tokenizer.all_special_ids)

    batch = feed.batch_with_copies(np.arange(len(pieces.sizes)), False, ids)
    firsts = batch["ids"].ravel()[batch["first_piece"]].reshape(2, -1)
    places = np.repeat(pieces.starts[:-1], np.diff(pieces.windows)) + pieces.first
    assert firsts.tolist() == [pieces.ids[places].tolist(), ids[places].tolist()]
    assert batch["word"].tolist() == list(range(feed.sentences.word_count)) * 2


def test_self_training_augments_where_there_is_a_language_model(fit_of, self_training_of, toy, tiny_roberta):
    fit = fit_of(toy.dev.slice(0, 6), encoder=tiny_roberta, layers="all")
    results = [
        execute(replace(fit, stages=(self_training_of(fit, 1, augment),), keep_weights=False), None, id)[0]
        for augment in (True, False)
    ]
    assert results[0].facts["notices"] == []
    assert results[0].facts["curve"] != results[1].facts["curve"]


def test_forms_tell_starts_from_continuations_and_capitals_from_bytes(tiny_roberta, tiny_encoder):
    for folder, groups in (
        (tiny_roberta, [["Ġthe", "ĠÃ©", "Ġ7"], ["ĠThe", "ĠÃī"], ["ing", "Ã©", "##"], ["The"]]),
        (tiny_encoder, [["the", "#"], ["##ing"]]),
    ):
        tokenizer = Pretrained(folder, None, "cpu").tokenizer
        forms = piece_forms(tokenizer, len(tokenizer))
        found = [set(forms[tokenizer.convert_tokens_to_ids(group)]) for group in groups]
        assert all(len(each) == 1 for each in found)
        assert len(set.union(*found) - {-1}) == len(groups)
