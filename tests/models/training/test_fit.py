import dataclasses
import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from weaktag.datasets.corpus import Sentences
from weaktag.models.digests import digest_of
from weaktag.models.training.fit import Checkpoint, Fit


def test_the_key_changes_with_each_input_that_can_change_the_weights(fit_of, toy):
    fit = fit_of(layers=0)
    (stage,) = fit.stages
    sentences = [fit.text[index] for index in range(len(fit.text))]
    one_label_less = replace(stage.objective.log_q, codes=stage.objective.log_q.codes.clone())
    one_label_less.codes[one_label_less.codes.argmax()] = 0
    architecture = {
        "encoder": "another",
        "revision": "another",
        "width": 1,
        "depth": 1,
        "layers": "all",
        "decoder": "crf",
        "types": ("LOC", "FOOD"),
        "vectors": "glove.txt",
        "train_embeddings": True,
        "attention_dropout": True,
        "longest": 8,
        "nested": True,
        "hidden_units": 64,
        "feature_dropout": 0.1,
    }
    changes = {
        "role": ["voter"],
        "architecture": [replace(fit.architecture, **{name: value}) for name, value in architecture.items()],
        "device": ["cuda"],
        "precision": ["bfloat16"],
        "text": [
            Sentences.of([*sentences[:-1], [*sentences[-1][:-1], "!"]]),
            Sentences.of([sentences[0] + sentences[1], *sentences[2:]]),
        ],
        "stages": [
            (stage, stage),
            (replace(stage, steps=5),),
            (replace(stage, augment=True),),
            (replace(stage, objective=replace(stage.objective, log_q=one_label_less)),),
        ],
        "batch_size": [9],
        "learning_rate": [fit.learning_rate * 1.0001],
        "output_learning_rate": [0.5],
        "seed": [fit.seed + 1],
        "subset": [np.arange(3), np.arange(4)],
        "start": [Checkpoint("key", "digest"), Checkpoint("key", "other weights")],
        "predict": [np.arange(3), np.arange(3)[::-1]],
        "keep_weights": [False],
        "outside_bias": [0.5, -0.5],
        "teacher_momentum": [0.9],
        "best_on": [toy.dev, toy.dev.with_entities(toy.dev.entities[1:], complete=True)],
    }
    assert {*changes, "evaluate_on", "cuda_graphs"} == {field.name for field in dataclasses.fields(Fit)}
    assert set(architecture) == {field.name for field in dataclasses.fields(fit.architecture)}
    keys = [fit.key, *(replace(fit, **{name: value}).key for name in changes for value in changes[name])]
    assert len(set(keys)) == len(keys)
    assert replace(fit, evaluate_on=toy.train.sentences, cuda_graphs=False).key == fit.key


def test_the_key_does_not_depend_on_how_the_inputs_lie_in_memory_or_where_home_is(fit_of, monkeypatch, tmp_path):
    fit = fit_of(layers=0)
    key, (stage,) = fit.key, fit.stages
    monkeypatch.setenv("WEAKTAG_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    by_columns = replace(stage.objective, log_q=stage.objective.log_q.map(lambda rows: rows.T.contiguous().T))
    same = {
        "stages": (replace(stage, objective=by_columns),),
        "text": fit.text.select(np.arange(len(fit.text))),
        "seed": np.int64(fit.seed),
    }
    assert fit_of(layers=0).key == replace(fit, **same).key == replace(pickle.loads(pickle.dumps(fit))).key == key


def test_digests_are_the_same_in_another_process():
    code = (
        "import numpy; from weaktag.models.digests import digest_of; "
        "print(digest_of({'b': numpy.eye(2), 'a': ('é', 0.1)}))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True)
    assert printed.strip() == digest_of({"a": ["é", 0.1], "b": np.eye(2)})


def test_a_value_that_has_no_digest_is_refused():
    with pytest.raises(TypeError, match="not function"):
        digest_of([lambda: None])
