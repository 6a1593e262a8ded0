from dataclasses import replace

import numpy as np

from weaktag.models.inputs import augmentation
from weaktag.models.inputs.augmentation import piece_forms, refilled
from weaktag.models.networks.network import silent
from weaktag.models.networks.pretrained import Pretrained
from weaktag.models.training.loop import execute


def test_refilled_pieces_keep_capitals_and_word_starts(fit_of, network_of, tiny_roberta):
    network, feed = network_of(fit_of(encoder=tiny_roberta, layers="all"))
    pieces, tokenizer = feed.pieces, network.pretrained.tokenizer
    ids = refilled(pieces, network.pretrained, "float32", np.random.default_rng(0), silent)
    changed = np.flatnonzero(ids != pieces.ids)
    assert 0.02 < len(changed) / len(ids) < augmentation.MASKED_SHARE * 1.2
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
