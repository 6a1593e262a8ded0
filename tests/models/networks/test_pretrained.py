import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file, save_file

from weaktag.errors import WeaktagError
from weaktag.models.networks.pretrained import Pretrained, locate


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
