import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from weaktag.errors import WeaktagError
from weaktag.models.training.fit import StageEnded, scoring_fit
from weaktag.models.training.loop import Saver
from weaktag.platform.runners import ProgressObserver, open_runner, train_into
from weaktag.platform.store import Store


def test_a_second_run_trains_only_what_is_missing(make_fit, store, observer):
    first, second = make_fit("voter", 0), make_fit("voter", 1)
    with open_runner("local", store) as runner:
        runner.run([first])
    with open_runner("local", store, observer=observer) as runner:
        results = runner.run([second, first, second])

    assert [result.key for result in results] == [second.key, first.key, second.key]
    assert (runner.trained, runner.reused) == ([("voter", second.key)], [("voter", first.key)])
    assert make_fit.processes(first) == make_fit.processes(second) == [os.getpid()]
    assert observer.missing == {second.key}
    assert (observer.about(first), observer.about(second)) == (["reused"], [0, 1, "trained"])


@pytest.mark.parametrize("name", ["*.weights.safetensors", "*.arrays.safetensors", "fit.json"])
@pytest.mark.parametrize("damage", ["zeroed in part", "deleted"])
def test_a_damaged_fit_is_trained_again(make_fit, store, name, damage):
    fit = make_fit()
    with open_runner("local", store) as runner:
        [first] = runner.run([fit])
        weights = store.weights(first.checkpoint)
        [file] = Path(store.uri, "fits", fit.key).glob(name)
        file.write_bytes(file.read_bytes()[:-64] + bytes(64))
        if damage == "deleted":
            file.unlink()
        [second] = runner.run([fit])
    assert len(make_fit.processes(fit)) == 2
    np.testing.assert_equal((second.arrays, store.weights(second.checkpoint)), (first.arrays, weights))


def test_predicting_from_stored_weights_is_not_shown_or_counted_as_training(make_fit, store, observer):
    fit = make_fit()
    with open_runner("local", store, observer=observer) as runner:
        (model,) = runner.run([fit])
        scoring = scoring_fit(model.checkpoint, fit.text, fit.architecture, fit.device, fit.precision)
        (scored,) = runner.run([scoring])

    assert scored.key == scoring.key
    assert (runner.trained, observer.about(scoring)) == ([(fit.role, fit.key)], [])


def test_a_failed_fit_keeps_the_finished_ones_and_frees_its_lock(make_fit, store):
    good, bad = make_fit(), make_fit(fault="refuse")
    with open_runner("local", store) as runner, pytest.raises(WeaktagError, match="contradict"):
        runner.run([good, bad])
    assert store.has(good.key)
    assert not store.has(bad.key)
    assert store.lock(bad.key)


def test_two_runners_that_want_one_fit_train_it_once(make_fit, store, eventually, caplog):
    caplog.set_level("INFO", "weaktag")
    fit = make_fit(fault="hang once")

    def run():
        with open_runner("local", store) as runner:
            runner.run([fit])
        return len(runner.trained), len(runner.reused)

    with ThreadPoolExecutor() as pool:
        counts = [pool.submit(run), pool.submit(run)]
        try:
            eventually(lambda: "Waiting for another process" in caplog.text)
        finally:
            make_fit.let_go(fit)
    assert sorted(count.result() for count in counts) == [(0, 1), (1, 0)]
    assert len(make_fit.processes(fit)) == 1


def test_a_lock_dies_with_its_holder(store):
    code = "import pickle, sys; held = pickle.load(sys.stdin.buffer).lock('key'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        pickle.dump(store, holder.stdin)
        holder.stdin.flush()
        holder.stdout.readline()
        assert store.lock("key") is None
        holder.kill()
    assert store.lock("key")


def test_cpus_per_fit_sets_the_threads_only_while_the_runner_is_open(make_fit, store):
    before = torch.get_num_threads()
    with open_runner("local", store, cpus_per_fit=before + 1) as runner:
        assert runner.run([make_fit()])[0].facts["threads"] == before + 1
    assert torch.get_num_threads() == before


def test_auto_stays_in_this_process_without_a_cluster_or_several_gpus(store, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with open_runner("auto", store) as runner:
        assert runner.name == "local"


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("rey", {}, "Did you mean ray"),
        ("ray", {"gpus_per_fit": 8}, "one GPU at most"),
        ("ray", {"gpus_per_fit": -1}, "gpus_per_fit is -1"),
        ("local", {"cpus_per_fit": 0}, "at least 1"),
        ("local", {"cpus_per_fit": 1.5}, "whole number"),
    ],
)
def test_impossible_options_are_refused(store, kind, options, message):
    with pytest.raises(WeaktagError, match=message), open_runner(kind, store, **options):
        pass


def test_progress_goes_to_standard_error(make_fit, store, capsys, monkeypatch):
    monkeypatch.setattr("weaktag.platform.runners._LINE_SECONDS", 0)
    monkeypatch.setattr("weaktag.models.training.loop._SECONDS_BETWEEN_REPORTS", 0)
    fits = [make_fit("voter", seed) for seed in range(3)]
    with ProgressObserver() as progress, open_runner("local", store, observer=progress) as runner:
        runner.run(fits[:1])
        runner.run(fits)
    output, errors = capsys.readouterr()
    assert output == ""
    for said in ("Reusing 1 voter fit from", "2 voter fits: training 75%", " left", "Finished 2 voter fits"):
        assert said in errors


def test_an_interrupted_fit_goes_on_from_its_snapshot_in_the_store(make_fit, store, monkeypatch, tmp_path):
    def interrupt(event):
        if isinstance(event, StageEnded):
            raise KeyboardInterrupt

    fit, other = make_fit(), Store(tmp_path / "other")
    train_into(other, fit, id, via="local")
    monkeypatch.setattr(Saver, "due", True)
    with pytest.raises(KeyboardInterrupt):
        train_into(store, fit, interrupt, via="local")
    assert not store.find(fit)
    assert [entry.role for entry in store.entries() if entry.key == fit.key] == ["snapshot"]

    for _ in range(2):
        train_into(store, fit, id, via="local")
    assert len(make_fit.processes(fit)) == 2  # The first step was taken once for each store.
    assert store.result(fit.key).facts["resumed_at"] == 3
    assert store.result(fit.key).checkpoint == other.result(fit.key).checkpoint
    assert store.load_snapshot(fit.key) is None


def test_a_voter_that_kept_its_weights_also_serves_those_who_need_none(make_fit, store):
    tuned = replace(make_fit.architecture, layers=1)
    kept, bare = (make_fit("voter", architecture=tuned, keep_weights=keep) for keep in (True, False))
    with open_runner("local", store) as runner:
        first, second = runner.run([kept]) + runner.run([bare])
    assert (runner.trained, second.key) == ([("voter", kept.key)], first.key)
