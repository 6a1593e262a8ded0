from pathlib import Path

import pytest

import weaktag


@pytest.mark.parametrize("asked", ["default", "random"])
def test_a_simulated_user_reads_her_share_of_words_and_the_tagger_learns_from_her(
    toy, tiny_encoder, tmp_path, monkeypatch, asked
):
    monkeypatch.chdir(Path(__file__).parents[2])
    monkeypatch.setattr("weaktag.commands.train.log_folder", lambda folder: None)
    result = weaktag.train(
        toy.folder / "dev.conll",
        tmp_path / "run",
        keep_share=0.3,
        algorithm="experiments.simulated_user:SimulatedUser",
        encoder=tiny_encoder,
        runner="local",
        settings={"asked": asked, "reads": 17, "voters": 1, "steps": 10},
    ).result
    size = result["data"]["train"]
    assert 0 <= result["metrics"]["words"] - 17 * size["words"] / size["sentences"] < 60
    assert "tuning" in [fit["role"] for fit in result["fits"]]
