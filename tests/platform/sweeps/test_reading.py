import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import NSGAIISampler
from ray.tune.schedulers import ASHAScheduler

from weaktag.cli.commands import sweep
from weaktag.commands.sweep import EXAMPLE
from weaktag.errors import WeaktagError
from weaktag.options import DataOptions
from weaktag.platform.sweeps.reading import read_spec
from weaktag.platform.sweeps.running import make_scheduler
from weaktag.platform.sweeps.search import make_sampler

EXPERIMENTS = Path(__file__).parents[3] / "experiments"
HEAD = "data: wikigold\nalgorithms: cupul\n"


@pytest.fixture
def read(tmp_path):
    def run(text, folder=tmp_path):
        (folder / "s.yaml").write_bytes(text.encode())
        return read_spec(folder / "s.yaml")

    return run


@pytest.mark.parametrize("path", [EXAMPLE, *sorted(EXPERIMENTS.rglob("*.yaml"))], ids=lambda path: path.name)
def test_the_projects_own_sweep_files_are_valid(path):
    assert read_spec(path).trials >= (8 if path == EXAMPLE else 1)


def test_a_file_from_windows_reads_like_a_clean_one(read):
    text = HEAD + "space:\n  tau: {low: 0.3, high: 0.6}\n"
    assert read("\ufeff" + text.replace("\n", "\r\n")) == read(text)


def test_spaces_take_the_types_of_their_settings(read):
    spec = read(
        HEAD + "space: {learning_rate: {low: 1e-5, high: 1, log: true}, voters: default, gamma: [auto, 5, 5.0]}"
    )
    space = spec.entries["cupul"].space
    assert space["learning_rate"] == FloatDistribution(1e-5, 1.0, log=True)
    assert space["voters"] == IntDistribution(2, 7)
    assert space["gamma"] == CategoricalDistribution([None, 5.0])


def test_the_default_space_leaves_out_what_is_fixed(read):
    assert read(HEAD + "space: default\nset: {voters: 3}").entries["cupul"].space.keys() == {
        "tau",
        "curricula",
        "gamma",
    }


def test_shared_settings_reach_the_algorithms_that_have_them_and_the_nearest_wins(read):
    spec = read("""
mode: table
seeds: [4, 5]
data:
  - {input: wikigold, set: {preset: wikigold, batch_size: 8}}
  - {input: conll03, keep_share: [0.1, 0.5]}
set: {batch_size: 4, layers: 0}
grid: {voters: [2, 3]}
algorithms: [cupul, {name: simple, set: {batch_size: 2}}]
""")
    made = {(p.data, p.label, p.values.get("voters"), p.seed): spec.algorithm(p) for p in spec.grid_points()}
    assert spec.trials == len(made) == 3 * 3 * 2
    preset = made["wikigold", "cupul", 3, 5]
    assert (preset.voters, preset.batch_size, preset.layers, preset.gamma) == (3, 8, 0, 10)
    assert made["conll03 keep_share=0.5", "cupul", 2, 4].batch_size == 4
    assert made["wikigold", "simple", None, 4].batch_size == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is no sweep file"),
        ("algorithms: cupul", "needs `data:`"),
        (HEAD + "trails: 8", "line 3: Unknown key 'trails'. Did you mean trials"),
        (HEAD + "seeds: 2\nseeds: 3", "line 4: .*seeds is given twice"),
        (HEAD + "space:\n\ttau: [0.5]", "line 4: not valid YAML"),
        (HEAD + "space:\n  tua: [0.5]", "line 4: Unknown setting of cupul 'tua'. Did you mean tau"),
        (HEAD + "space:\n  tau: {low: 0.9, high: 0.3}", "line 4: A range needs two numbers, with `low` below"),
        (HEAD + "space:\n  tau: {low: 0.3, high: 1.5}", "line 4: tau is .?1.5.?. It should be less than 1"),
        (HEAD + "space:\n  tau: {min: 0.3, high: 0.5}", "line 4: Unknown key 'min'"),
        (HEAD + "space:\n  ramp: {low: 0, high: 9, log: true}", "line 4: .* low must be above 0"),
        (HEAD + "space:\n  voters: {low: 2.5, high: 4}", "line 4: voters is .?2.5"),
        (HEAD + "space:\n  tau: 0.5", "line 4: .* A fixed value goes under `set:`"),
        (HEAD + "space:\n  ramp: default", "line 4: ramp has no default space"),
        (HEAD + "grid:\n  voters: []", "line 4: The list is empty"),
        (HEAD + "grid: {voters: [1, 2], curricula: [1, 2]}", "Difficulty is the disagreement"),
        (HEAD + "set: {tau: 0.5}\ngrid: {tau: [0.4]}", "line 4: tau is under more than one"),
        (HEAD + "grid: {voters: [2, 3]}\ntrials: 1", "line 4: .* alone make 2"),
        (HEAD + "trials: 8", "line 3: .* only 1 to run. Add a `space:`"),
        (HEAD + "trials: many", "line 3: trials is 'many'. It should be a valid integer"),
        (HEAD + "scheduler: medain", "line 3: Unknown scheduler 'medain'. Did you mean median"),
        (HEAD + "scheduler: {name: asha, patience: 3}", "line 3: Cannot make the scheduler asha: .*patience"),
        (HEAD + "sampler: pathlib:Path", "line 3: .* it is no BaseSampler"),
        (HEAD + "sampler: {seed: 1}", "line 3: name is missing"),
        (HEAD + "seeds: [1, 1]", "line 3: seeds must be"),
        (HEAD + "seeds: many", "line 3: seeds must be"),
        (HEAD + "set:\n  tau: 7", "line 4: tau"),
        (HEAD + "name: ../up", "line 3: name becomes a folder's name"),
        (HEAD + "mode: table\nspace: default", "takes a `grid:` and no `space:`"),
        (HEAD + f"grid: {{ramp: {list(range(50))}, steps: {list(range(1, 51))}}}", "2,500 trials, and the limit"),
        (HEAD + "set: !!python/object/apply:os.getcwd []", "line 3: not valid YAML"),
        ("data: wikigold\nalgorithms: [cupul, simpel]", "line 2: Unknown algorithm 'simpel'"),
        ("data: wikigold\nalgorithms: [cupul, cupul]", "line 2: .* `label:` of its own"),
        ("data: wikigold\nalgorithms:\n  - cupul: {tau: 0.5}", "line 3: An algorithm is a name"),
        ("data: [wikigold, twitter]\nalgorithms: cupul", "line 1: .* add `mode: table`"),
        ("data:\n  input: wikigold\n  dev: dev.conll\nalgorithms: cupul", "line 3: .* Paths start at the sweep file's"),
        ("data: {input: conll03, keep_share: 50}\nalgorithms: cupul", "keep_share is 50"),
        ("data:\n  input: wikigold\n  dictonary: t.tsv\nalgorithms: cupul", "line 3: .* Did you mean dictionary"),
        ("data:\n  input: wikigold\n  set:\n    tau: 7\nalgorithms: cupul", "line 4: tau"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_cause(read, text, cause):
    with pytest.raises(WeaktagError, match=cause):
        read(text)


@pytest.mark.parametrize(("key", "value"), [("case", "upper"), ("utf16", "maybe"), ("language", "klingon")])
def test_a_mistake_under_data_has_the_message_of_train_and_its_line(read, key, value):
    with pytest.raises(WeaktagError) as in_python:
        DataOptions.of("wikigold", **{key: value})
    with pytest.raises(WeaktagError) as in_file:
        read(f"algorithms: cupul\ndata:\n  input: wikigold\n  {key}: {value}")
    assert str(in_file.value).endswith(f"s.yaml, line 4: {in_python.value}")


def test_an_encoder_may_be_a_folder_beside_the_file_but_bilstm_never_is(read, tmp_path):
    for name in ("mine", "bilstm"):
        (tmp_path / name).mkdir()
    grid = read(HEAD + "grid: {encoder: [mine, bilstm]}").entries["cupul"].grid
    assert grid["encoder"].choices == (str((tmp_path / "mine").resolve()), "bilstm")


def test_a_scheduler_and_a_sampler_are_chosen_by_name_with_their_arguments(read):
    file = read(HEAD + "scheduler: {name: ASHA, reduction_factor: 3}\nsampler: optuna.samplers:NSGAIISampler").file
    scheduler = make_scheduler(file.scheduler)
    assert (type(scheduler), scheduler._reduction_factor, scheduler.metric) == (ASHAScheduler, 3, "stage_f1")
    assert type(make_sampler(file.sampler, 0, 8)) is NSGAIISampler


def test_the_json_schema_takes_our_sweep_files_and_marks_a_misspelt_key(capsys):
    sweep(schema=True)
    validator = jsonschema.Draft202012Validator(json.loads(capsys.readouterr().out))
    for text in (HEAD, EXAMPLE.read_text(), *(path.read_text() for path in EXPERIMENTS.rglob("*.yaml"))):
        validator.validate(yaml.safe_load(text))
    for mistake in ("trails: 8", "trials: many", "grid: {voters: 3}"):
        assert not validator.is_valid(yaml.safe_load(HEAD + mistake))


def test_data_that_a_jobs_upload_left_out_is_refused_with_the_reason(read, tmp_path):
    upload = tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1"
    upload.mkdir(parents=True)
    with pytest.raises(WeaktagError, match=r"data/train.conll.*\.gitignore"):
        read("data: data/train.conll\nalgorithms: cupul", upload)


def test_sources_are_keys_of_the_data_and_their_paths_start_at_the_file(read, tmp_path):
    (tmp_path / "anna.jsonl").touch()
    keys = "labels: anna.jsonl, trust: anna.jsonl, tagger: [some/model], pattern: {N: [a, b]}, map: MISC=O"
    [dataset] = read(f"data: {{input: wikigold, {keys}}}\nalgorithms: cupul\n").datasets.values()
    path, options = str((tmp_path / "anna.jsonl").resolve()), dataset.options
    assert (options.given, options.trust) == (("N=a", "N=b", path, "some/model"), (path,))
    assert options.mapped == {"MISC": "O"}


def test_the_suite_has_13_label_sets_with_0_and_50_clean_sentences_and_no_test_set():
    suite = [it.options for it in read_spec(Path(__file__).parents[3] / "experiments/suite.yaml").datasets.values()]
    assert [(options.clean_sentences, options.test) for options in suite] == [(0, "none"), (50, "none")] * 13
