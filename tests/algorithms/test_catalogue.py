from dataclasses import replace
from pathlib import Path

import pytest

from weaktag.algorithms.catalogue import make_algorithm, search_space
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span
from weaktag.errors import WeaktagError


def test_settings_are_read_as_users_type_them():
    typed = {"Layers": "ALL", "learning-rate": "2e-5", "voters": "3", "ensemble": "Yes", "gamma": "auto", "tau": 0.4}
    algorithm = make_algorithm("CuPUL", typed)
    assert (algorithm.layers, algorithm.learning_rate, algorithm.voters) == ("all", 2e-5, 3)
    assert (algorithm.ensemble, algorithm.gamma, algorithm.tau) == (True, None, 0.4)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("cupol", {}, "Did you mean cupul"),
        ("cupul", {"voter": 3}, "Did you mean voters"),
        ("auto", {"tau": 0.4}, "belongs to --algorithm cupul"),
        ("cupul", {"voters": "2.5"}, "voters is '2.5'. It should be a valid integer"),
        ("cupul", {"voters": 1}, "disagreement between voters"),
        ("cupul", {"tau": 1}, "less than 1"),
        ("cupul", {"gamma": "nan"}, "a finite number"),
        ("cupul", {"clamp": "all"}, "'word', 'batch' or 'none'"),
        ("cupul", {"preset": "wikigld"}, "Did you mean wikigold"),
        ("simple", {"preset": "wikigold"}, "has no presets"),
        ("simple", {"layers": -1}, "greater than or equal to 0 or 'all'"),
        ("simple", {"steps": 5, "epochs": 1}, "Both steps and epochs"),
        ("kfold-soft", {"folds": 1}, "greater than or equal to 2"),
        ("simple", {"steps": True}, "a valid integer"),
        ("no_such_module:Mine", {}, "Cannot import the algorithm no_such_module:Mine"),
        ("json:JSONDecodr", {}, "Did you mean JSONDecoder"),
        ("json:JSONDecoder", {}, "not a subclass"),
    ],
)
def test_a_mistake_gets_its_cause(name, settings, message):
    with pytest.raises(WeaktagError, match=message) as refused:
        make_algorithm(name, settings)
    assert not settings or refused.value.name in settings


def test_none_is_a_choice_where_there_is_one_and_otherwise_asks_for_the_default():
    algorithm = make_algorithm("auto", {"dev_use": "None", "gamma": "None", "layers": None, "encoder": Path("my")})
    assert (algorithm.dev_use, algorithm.gamma, algorithm.layers, algorithm.encoder) == ("none", None, None, "my")


def test_ranges_hold_for_an_algorithm_made_in_python():
    with pytest.raises(WeaktagError, match=r"tau is 1\.5\. It should be less than 1"):
        replace(make_algorithm("cupul"), tau=1.5)


def test_a_plugin_that_fails_on_import_gets_one_message(tmp_path, monkeypatch):
    (tmp_path / "broken_plugin.py").write_text("import torch\nundefined_name\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(WeaktagError, match="NameError: name 'undefined_name'"):
        make_algorithm("broken_plugin:Mine")


def test_an_installed_entry_point_is_found_by_its_name(tmp_path, monkeypatch):
    (tmp_path / "mine-1.0.dist-info").mkdir()
    (tmp_path / "mine-1.0.dist-info/METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (tmp_path / "mine-1.0.dist-info/entry_points.txt").write_text(
        "[weaktag.algorithms]\nmine = weaktag.algorithms.baselines:MCRF"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert make_algorithm("mine") == make_algorithm("mcrf")


def test_cupul_offers_the_papers_four_parameters_to_a_sweep():
    assert set(search_space(make_algorithm("cupul"))) == {"tau", "curricula", "voters", "gamma"}


def test_nested_labels_reach_an_algorithm_flat(tiny_encoder, caplog):
    record = Record("Bank of Ghana", [(0, 4), (5, 7), (8, 13)], [3], [Span(0, 13, "ORG"), Span(8, 13, "LOC")])
    task = make_algorithm("simple", {"encoder": tiny_encoder}).task(Corpus.of([record], complete=True), None, 0, "cpu")
    assert list(task.corpus.entities) == [Span(0, 3, "ORG")]
    assert "Left 1 overlapping span out" in caplog.text


def test_the_cpu_default_is_frozen_and_the_gpu_default_is_all_layers(toy, tiny_encoder):
    algorithm = make_algorithm("cupul", {"encoder": tiny_encoder})
    assert [algorithm.task(toy.train, None, 0, on).architecture.layers for on in ("cpu", "cuda")] == [0, "all"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"layers": 3}, "has 2"), ({"device": "cuda"}, "not available"), ({"vectors": "v.txt"}, "for --encoder bilstm")],
)
def test_settings_that_the_encoder_or_machine_cannot_meet_are_refused(toy, tiny_encoder, settings, message):
    with pytest.raises(WeaktagError, match=message):
        make_algorithm("simple", {"encoder": tiny_encoder} | settings).task(toy.train, None, 0, "cpu")
