from pathlib import Path

import weaktag


def test_export_writes_a_folder_and_replaces_it_only_when_told(command, refusal, toy, tiny_encoder):
    settings = {"layers": 1, "steps": 1}
    weaktag.train(toy.folder / "dev.conll", "run", algorithm="simple", encoder=tiny_encoder, settings=settings)
    arguments = ("export", "run", "-o", "exported", "--format", "HuggingFace")
    ended = command(*arguments)
    assert (ended.code, 'aggregation_strategy="first"' in ended.out) == (0, True)

    assert "no B tags" in Path("exported/huggingface/README.md").read_text()
    assert "--text is for a student" in refusal(*arguments, "--overwrite", "--text", str(toy.folder / "dev.conll"))

    Path("exported/huggingface/README.md").write_text("A model card")
    Path("exported/huggingface/config.json").write_text("stale")
    assert "--overwrite" in refusal(*arguments)
    assert command(*arguments, "--overwrite").code == 0
    assert Path("exported/huggingface/README.md").read_text() == "A model card"
    assert "I-LOC" in Path("exported/huggingface/config.json").read_text()


def test_mistakes_get_one_message(refusal, released):
    released("e37006e")
    Path("empty").mkdir()
    Path("file").touch()
    assert "--format is 'onx'. It should be 'onnx', " in refusal("export", "empty", "-o", "exported", "--format", "onx")
    assert "does not exist" in refusal("export", "missing", "-o", "exported")
    assert "holds no tagger" in refusal("export", "empty", "-o", "exported")
    assert "A file is in the way" in refusal("export", "run", "-o", "file")
    assert "Give one of them" in refusal("export", "empty", "-o", "exported", "--small", "--tiny")
    assert "Use --small" in refusal("export", "empty", "-o", "exported", "--tiny", "--format", "huggingface")
