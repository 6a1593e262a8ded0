import os
import subprocess
import sys

import pytest

from weaktag.home import home
from weaktag.outputs import output_folder, replaced, reserved, write_text


def ended_process():
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as process:
        return process.pid


def test_an_output_in_a_jobs_temporary_copy_goes_under_the_home(tmp_path, monkeypatch, caplog):
    upload = tmp_path / "session/runtime_resources/working_dir_files/_ray_pkg_1"
    upload.mkdir(parents=True)
    monkeypatch.chdir(upload)
    assert output_folder("out/first", "sweep") == home() / "sweeps/out/first"
    assert str(home()) in caplog.text
    assert output_folder(tmp_path / "kept", "sweep") == tmp_path / "kept"


def test_a_run_comes_back_if_its_replacement_was_killed_between_the_two_renames(tmp_path):
    for name in (".run.old", f".run.{ended_process()}-1.part"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "result.json").write_text(name)
    with reserved(tmp_path / "run"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert (tmp_path / "run/result.json").read_text() == ".run.old"


def test_a_users_file_survives_a_kill_just_after_the_new_run_took_its_place(tmp_path):
    for name in (".run.old/notes.txt", ".run.old/result.json", "run/result.json"):
        write_text(tmp_path / name, name)
    with replaced(tmp_path / "run", ["result.json"]) as draft:
        (draft / "result.json").write_text("new")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["notes.txt", "result.json", "run"]


def test_a_failed_replacement_leaves_the_folder_as_it_was(tmp_path):
    write_text(tmp_path / "run/result.json", "old")
    with pytest.raises(ZeroDivisionError), replaced(tmp_path / "run", ["result.json"]) as draft:
        (draft / "result.json").write_text(str(1 / 0))
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["old"]
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_the_draft_of_a_living_writer_is_left_alone(tmp_path):
    (theirs := tmp_path / f".out.{os.getppid()}-1.part").touch()
    write_text(tmp_path / "out", "mine")
    assert theirs.exists()
