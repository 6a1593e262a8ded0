from dataclasses import dataclass, replace

import pytest
import torch

from weaktag.algorithms.baselines import Complete, Simple
from weaktag.algorithms.bond import BOND
from weaktag.algorithms.conf_mpu import ConfMPU
from weaktag.algorithms.cupul import CuPUL
from weaktag.algorithms.kfold import KFoldHard
from weaktag.errors import WeaktagError
from weaktag.models.loading import Description
from weaktag.models.training.loop import execute
from weaktag.options import DataOptions
from weaktag.platform.attempts import attempt, task_for
from weaktag.platform.runners import Observer, StoreRunner, open_runner
from weaktag.platform.tracking.entries import _points
from weaktag.sources.preparation import prepare


@dataclass(frozen=True, kw_only=True)
class Peeking(Simple):
    uses_dev = True

    def train(self, task, runner):
        return replace(super().train(task, runner), trained_on_dev=task.dev is not None)


@pytest.fixture(scope="module")
def data(toy):
    dev = str(toy.folder / "dev.conll")
    return prepare(DataOptions.of(dev, keep_share=0.5, dev=dev, test=dev))


def run(algorithm, data, store, seeds=(0,)):
    with open_runner("local", store) as runner:
        return [
            attempt("name", algorithm, task_for(algorithm, data, seed, "cpu"), data, runner, store) for seed in seeds
        ]


def test_one_runner_serves_several_attempts_and_each_counts_its_own_fits(data, store, tiny_encoder):
    results = [made.result(final=False) for made in run(Simple(encoder=tiny_encoder, steps=5), data, store, (0, 1, 0))]
    assert [(result["fits_trained"], result["fits_reused"]) for result in results] == [(1, 0), (1, 0), (0, 1)]
    assert results[0]["identity"] == results[2]["identity"] != results[1]["identity"]
    assert results[0]["train_seconds"] == results[2]["train_seconds"]
    assert all("dev" in result["scores"] and "test" not in result["scores"] for result in results)


def test_a_dev_set_that_chose_the_checkpoint_gives_no_score(data, store, tiny_encoder):
    [made] = run(BOND(encoder=tiny_encoder, steps=2), data, store)
    result = made.result(final=False)
    assert result["trained_on_dev"] and "dev" not in result["scores"]


def test_a_result_has_the_resolved_settings_and_the_algorithms_own_metrics(data, store, tiny_encoder):
    [made] = run(ConfMPU(encoder=tiny_encoder, epochs=1, batch_size=1000), data, store)
    result = made.result(final=False)
    names = ("steps", "learning_rate", "layers")
    assert [[result[part][name] for name in names] for part in ("settings", "resolved")] == [[None] * 3, [1, 1e-3, 0]]
    logged = _points(result, result["train_seconds"])
    assert ("own/unlabelled_words_left_out", 0, made.outcome.metrics["unlabelled_words_left_out"]) in logged


def test_a_dev_set_that_was_trained_on_gives_no_score(data, store, tiny_encoder):
    [made] = run(Peeking(encoder=tiny_encoder, steps=5), data, store)
    result = made.result()
    assert result["trained_on_dev"]
    assert result["scores"].keys() == {"test", "dictionary"}
    assert result["scores"]["dictionary"].keys() == {"test"}


def test_only_an_upper_bound_gets_the_hidden_gold(data, tiny_encoder):
    assert task_for(Simple(encoder=tiny_encoder), data, 0, "cpu").corpus is data.train
    assert task_for(Complete(encoder=tiny_encoder), data, 0, "cpu").corpus.entities == data.hidden
    weak = prepare(DataOptions.of(["It rained in Oslo."], dictionary={"LOC": ["Oslo"]}))
    with pytest.raises(WeaktagError, match="trains on complete labels"):
        task_for(Complete(encoder=tiny_encoder), weak, 0, "cpu")


def test_a_run_on_a_sample_says_so_and_completes_the_whole_text(toy, store, tiny_encoder, monkeypatch, caplog):
    monkeypatch.setenv("WEAKTAG_FEATURES_GB", "0.001")
    data = prepare(DataOptions.of(toy.folder / "train.conll"))
    [made] = run(KFoldHard(encoder=tiny_encoder, steps=2, rounds=1), data, store)
    result = made.result(final=False)
    assert 640 < result["sample"]["words"] == made.task.corpus.sentences.word_count <= 10**6 // 1536
    assert result["warnings"][0].startswith("Training on a sample") and result["warnings"][0] in caplog.text
    assert {replace(span, score=None) for span in made.outcome.completed} >= set(data.train.entities)
    assert task_for(Simple(encoder=tiny_encoder, layers="all"), data, 0, "cpu").sample is None


@pytest.fixture
def unreserved_gpu(monkeypatch):
    """Where there is none, any use of it fails."""
    monkeypatch.setattr("weaktag.models.tagger.default_device", lambda: "cuda")


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"))],
)
def test_scoring_has_the_requested_device_and_precision(device, precision, data, store, tiny_encoder, unreserved_gpu):
    algorithm = Simple(encoder=tiny_encoder, steps=2, device=device, precision=precision)
    with open_runner("local", store) as runner:
        made = attempt("name", algorithm, task_for(algorithm, data, 0, "cuda"), data, runner, store)
        assert "test" in made.result()["scores"]
    assert [(network.device, network.precision) for network in made.tagger.networks] == [(device, precision)]


class GpuWorkers:
    """Stands in for Ray, and runs on the CPU what is meant for a GPU."""

    name, device, side_by_side = "ray", "cuda", True

    def __init__(self, store):
        self.store, self.asked = store, []

    def train(self, fits, on_event, on_done):
        for fit in fits:
            self.asked.append((fit.role, fit.device, fit.precision))
            result, weights = execute(replace(fit, device="cpu"), fit.start and self.store.weights(fit.start), id)
            self.store.publish(replace(result, key=fit.key), weights)
            on_done(fit)


def test_on_ray_only_fits_use_a_gpu(data, store, tiny_encoder, unreserved_gpu):
    algorithm = CuPUL(encoder=tiny_encoder, steps=20, layers=0, voters=2, ensemble=True, precision="float32")
    runner = StoreRunner(store, workers := GpuWorkers(store), Observer())
    made = attempt("name", algorithm, task_for(algorithm, data, 0, "cuda"), data, runner, store)
    result = made.result()
    assert set(workers.asked) == {("voter", "cuda", "float32"), ("scoring", "cuda", "float32")}
    assert "tagger" not in vars(made) and (result["fits_trained"], result["fits_reused"]) == (5, 0)
    assert made.tagger.pretrained.device == "cpu"
    assert made.test_entities == made.tagger.entities(data.test.sentences) != []


@pytest.mark.parametrize("chosen", [None, "bfloat16"])
def test_a_model_from_rays_gpus_stores_only_a_precision_that_its_user_chose(
    chosen, data, store, tiny_encoder, tmp_path, monkeypatch
):
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: False)
    algorithm = Simple(encoder=tiny_encoder, steps=1, layers=0, precision=chosen)
    runner = StoreRunner(store, GpuWorkers(store), Observer())
    made = attempt("name", algorithm, task_for(algorithm, data, 0, "cuda"), data, runner, store)
    made.tagger.save(tmp_path / "model")
    assert (made.task.precision, Description.read(tmp_path / "model").precision) == ("bfloat16", chosen)
