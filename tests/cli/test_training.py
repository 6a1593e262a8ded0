import json
from pathlib import Path

import pytest

from weaktag.cli.tables import print_run
from weaktag.datasets.files import write_records
from weaktag.example import FOLDER
from weaktag.models.tagger import Tagger
from weaktag.outputs import locked

RUN_FILES = ["model", "report.html", "result.json", "training-labels.json", "training-text.parquet"]


@pytest.fixture
def quick(toy, tiny_encoder):
    """A short run's arguments."""
    return [
        "train",
        toy.folder / "train.conll",
        "--algorithm",
        "simple",
        "--encoder",
        tiny_encoder,
        "--set",
        "steps=30",
    ]


def result(folder="run"):
    return json.loads(Path(folder, "result.json").read_text())


def test_a_run_holds_its_settings_data_scores_and_times(toy_run, toy):
    saved = result(toy_run.folder)
    scores = saved["scores"]
    assert saved == toy_run.result
    assert sorted(path.name for path in toy_run.folder.iterdir()) == RUN_FILES
    assert (saved["format"], saved["algorithm"], saved["settings"]["voters"]) == (2, "cupul", 2)
    assert saved["data"]["digests"]["train"] == toy.train.digest
    assert scores["dev"]["strict"]["f1"] > 0.8
    assert scores["dev"]["types"].keys() == {"FOOD", "LOC"}
    assert [stage["name"] for stage in scores["stages"]] == ["curriculum 1", "curriculum 2", "curriculum 3"]
    assert scores["steps"].keys() == {"voters"}
    assert [fit["role"] for fit in saved["fits"]] == [*["voter"] * 5, "final"]  # Three hold out strings.
    assert saved["train_seconds"] >= sum(stage["seconds"] for stage in saved["fits"][-1]["stages"]) * 0.99 > 0
    assert saved["warnings"] == []


def test_the_saved_tagger_scores_what_its_fit_predicted(toy_run):
    scores = toy_run.result["scores"]  # The test set of this run is its dev set.
    assert scores["test"]["strict"] == pytest.approx(scores["dev"]["strict"], abs=0.02)


def test_a_run_ends_with_the_tagger_beside_the_dictionary(toy_run, capsys):
    print_run(toy_run)
    rows = {
        " ".join(line.split()[:-4]): line.split()[-2]
        for line in capsys.readouterr().out.splitlines()
        if line[:2] == "  "
    }
    scores = toy_run.result["scores"]
    assert rows["test tagger"] == f"{100 * scores['test']['strict']['f1']:.1f}"
    assert rows["dev dictionary alone"] == f"{100 * scores['dictionary']['dev']['strict']['f1']:.1f}"


def test_text_and_a_dictionary_give_a_tagger_that_finds_more_than_the_dictionary(command, quick):
    data = [FOLDER / "abstracts.txt", "--dictionary", FOLDER / "terms.tsv", "--test", FOLDER / "test.jsonl"]
    ended = command("train", *data, "--algorithm", "cupul", *quick[4:6], "--set", "voters=2", "-o", "run")
    scores = result()["scores"]
    assert "The dictionary matched" in ended.err
    assert "Logged to MLflow" in ended.err
    assert scores["test"]["strict"]["recall"] > scores["dictionary"]["test"]["strict"]["recall"] + 0.1


def test_the_same_command_does_nothing_and_another_needs_overwrite(command, refusal, quick):
    assert command(*quick, "-o", "run").code == 0
    first = Path("run/result.json").read_text()
    Path("run/notes.txt").write_text("mine")
    assert "already finished" in command(*quick, "-o", "run").err
    message = refusal(*quick, "--set", "steps=31", "--seed", 4, "-o", "run")
    assert all(part in message for part in ("seed was 0", "steps was 30", "--overwrite"))
    assert Path("run/result.json").read_text() == first

    assert command(*quick, "--set", "steps=31", "--overwrite", "-o", "run").code == 0
    assert result()["settings"]["steps"] == 31
    assert Path("run/notes.txt").read_text() == "mine"
    assert [path.name for path in Path().iterdir()] == ["run"]


@pytest.mark.parametrize(("fault", "code"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left on device"), 1)])
def test_a_run_that_fails_keeps_the_old_one_and_resumes_without_training(command, quick, monkeypatch, fault, code):
    def save_half(tagger, folder):
        folder.mkdir()
        raise fault

    command(*quick, "-o", "run")
    again = [*quick, "--seed", code, "--overwrite"]
    with monkeypatch.context() as patch:
        patch.setattr(Tagger, "save", save_half)
        assert command(*again, "-o", "run").code == command(*again, "-o", "new").code == code
    assert [path.name for path in Path().iterdir()] == ["run"]
    assert result()["seed"] == 0
    Tagger.load(Path("run/model"))

    command(*again, "-o", "run")
    assert (result()["seed"], result()["fits_trained"], result()["fits_reused"]) == (code, 0, 1)


@pytest.mark.parametrize(
    ("name", "left"), [("model/member-0.safetensors", 100), ("result.json", 200), ("result.json", 0)]
)
def test_a_damaged_run_is_named_and_the_same_command_repairs_it(command, quick, name, left):
    command(*quick, "-o", "run")
    path, weights = Path("run", name), Path("run/model/member-0.safetensors").read_bytes()
    path.write_bytes(path.read_bytes()[:left])
    assert f"is damaged: {name} is cut short" in command(*quick, "-o", "run").err
    assert (result()["fits_trained"], Path("run/model/member-0.safetensors").read_bytes()) == (0, weights)
    assert sorted(path.name for path in Path("run").iterdir()) == RUN_FILES


def test_weights_that_are_zeroed_in_part_never_tag_and_the_same_command_repairs_them(command, refusal, quick):
    command(*quick, "-o", "run")
    Path("new.txt").write_text("It rained in Oslo .")
    before, path = command("tag", "run", "new.txt").out, Path("run/model/member-0.safetensors")
    path.write_bytes(path.read_bytes()[:-64] + bytes(64))
    assert "member-0.safetensors has changed since it was saved" in refusal("tag", "run", "new.txt")
    assert "is damaged" in command(*quick, "-o", "run").err
    assert command("tag", "run", "new.txt").out == before


def test_another_command_keeps_the_tagger_of_a_run_that_has_lost_its_result(command, quick):
    command(*quick, "-o", "run")
    weights = Path("run/model/member-0.safetensors").read_bytes()
    Path("run/result.json").unlink()
    assert "so it is kept" in command(*quick, "--seed", 4, "-o", "run").err
    assert [path.read_bytes() for path in Path("run").glob("model-*/member-0.safetensors")] == [weights]


def test_the_tagger_keeps_the_language_and_another_is_another_run(command, refusal, quick):
    command(*quick, "--language", "de-AT", "-o", "run")
    assert result()["data"]["sources"]["language"] == "de"
    assert "the language differs" in refusal(*quick, "-o", "run")
    Path("new.txt").write_text("Er kam am 3. Mai bzw. Juni.")
    sentences = [
        command("tag", "run", "new.txt", "--to", "conll", *more).out.count("\tO\n\n")
        for more in ((), ("--language", "en"))
    ]
    assert sentences[0] == 1 < sentences[1]


def test_overwrite_never_deletes_a_folder_that_is_not_a_run(refusal, quick):
    Path("thesis/model").mkdir(parents=True)
    Path("thesis/result.json").write_text('{"format": 1}')
    assert "is not a weaktag run" in refusal(*quick, "--overwrite", "-o", "thesis")
    assert "is a file" in refusal(*quick, "--overwrite", "-o", "thesis/result.json")
    assert "current folder" in refusal(*quick, "--overwrite", "-o", ".")
    assert Path("thesis/result.json").read_text() == '{"format": 1}'


def test_a_run_in_a_newer_format_is_refused(refusal, quick):
    Path("run").mkdir()
    Path("run/result.json").write_text('{"kind": "weaktag run", "format": 99}')
    assert "Upgrade weaktag" in refusal(*quick, "--overwrite", "-o", "run")


def test_two_commands_do_not_write_one_run(refusal, quick):
    with locked(Path("run").resolve()):
        assert "Another weaktag command" in refusal(*quick, "-o", "run")


def test_a_partial_dev_set_gets_recall_and_no_f1(command, quick, toy):
    ended = command(*quick, "--dev", toy.folder / "dev.conll", "--partial", "-o", "run")
    assert "precision cannot be measured" in ended.out
    assert "f1" not in json.dumps(result()["scores"])
    assert result()["scores"]["dev"]["known"]["support"] == len(toy.dev.entities)


def test_a_collapse_is_never_a_quiet_success(command, quick):
    ended = command(*quick, "--set", "steps=1", "--set", "learning_rate=1e-9", "--set", "batch_size=1", "-o", "run")
    assert result()["warnings"]
    assert f"Warning: {result()['warnings'][0]}" in ended.out


def test_k_fold_saves_the_completed_corpus_and_the_share_recovered(command, quick, toy):
    hidden = [toy.folder / "dev.conll", "--keep-share", 0.6, "--algorithm", "kfold-soft", "--set", "rounds=1"]
    ended = command("train", *hidden, *quick[4:], "-o", "run")
    found = result()["scores"]["recovered"]
    completed = [json.loads(line) for line in Path("run/completed.jsonl").read_text().splitlines()]
    kept = result()["data"]["train"]["entities"]
    assert found["hidden"] == len(toy.dev.entities) - kept
    assert sum(len(record["spans"]) for record in completed) == kept + found["added"]
    assert f"of the {found['hidden']} hidden entities" in ended.out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--set", "step=3"), "Did you mean steps"),
        (("--set", "steps"), "is not KEY=VALUE"),
        (("--set", "batch_size=0"), "greater than or equal to 1"),
        (("--set", "encoder=bilstm"), "Give one of them"),
        (("--algorithm", "cupull"), "Did you mean cupul"),
        (("--algorithm", "no_such_module:Mine"), "Cannot import"),
        (("--language", "German"), "such as am, ar"),
        (("--dev", "a.conll", "--dev=b.conll"), "--dev is given more than once"),
        (("--runner", "spark"), "--runner is 'spark'"),
        (("--encoder", "./no-such-folder"), "no-such-folder"),
        (("--dev", "missing.conll"), "missing.conll does not exist"),
        (("--dictionary", FOLDER / "dev.tsv"), "dev.tsv does not exist"),
    ],
)
def test_a_mistake_is_refused_and_leaves_nothing(refusal, quick, arguments, cause):
    if arguments[0] in ("--algorithm", "--encoder"):
        del quick[quick.index(arguments[0]) : quick.index(arguments[0]) + 2]
    assert cause in refusal(*quick, *arguments, "-o", "run")
    assert list(Path().iterdir()) == []


def test_check_runs_the_conformance_check(command):
    assert command("check", "simple").out == "simple passes the conformance check.\n"


def test_with_clean_sentences_the_dev_set_is_only_scored(quick, toy, command, refusal):
    arguments = [*quick, "--dev", toy.folder / "dev.conll", "--clean", "clean.jsonl", "-o", "run"]
    write_records(toy.dev.slice(0, 5).records(), Path("clean.jsonl"))
    assert "simple cannot train on --clean" in refusal(*arguments)
    arguments[arguments.index("simple")] = "auto"
    command(*arguments, "--set", "effort=quick", "--set", "voters=1", "--set", "dev_use=tuned")

    saved = result()
    assert (saved["trained_on_dev"], saved["data"]["clean"]["sentences"]) == (False, 5)
    assert [fit["role"] for fit in saved["fits"]] == ["voter", "tuning"]
    assert saved["scores"]["dev"]["strict"]["f1"] > 0.5


def test_a_tagger_that_is_behind_its_dictionary_is_said_to_be(toy_run, capsys):
    def printed(f1):
        result = json.loads(json.dumps(toy_run.result))
        for split in ("dev", "test"):
            result["scores"][split]["strict"]["f1"], result["scores"]["dictionary"][split]["strict"]["f1"] = f1, 0.5
        print_run(type(toy_run)(toy_run.folder, result))
        return capsys.readouterr().out

    assert "behind the dictionary alone" in printed(0.4)
    assert "behind" not in printed(0.5)


def test_a_threshold_that_leaves_nothing_says_so(command, toy_run):
    Path("none.txt").write_text("Nobody answered the letter .\n")
    Path("one.txt").write_text("The ferry to Oslo leaves at noon .\n")
    assert "No entity has a score of 0.9 or more" in command("tag", toy_run.folder, "none.txt", "--threshold", 0.9).err
    assert "No entity" not in command("tag", toy_run.folder, "one.txt", "--threshold", 0.9).err
