from weaktag.home import home
from weaktag.outputs import check_replaceable, output_folder


def test_an_output_in_a_jobs_temporary_copy_goes_under_the_home(tmp_path, monkeypatch, caplog):
    upload = tmp_path / "session/runtime_resources/working_dir_files/_ray_pkg_1"
    upload.mkdir(parents=True)
    monkeypatch.chdir(upload)
    assert output_folder("out/first", "sweep") == home() / "sweeps/out/first"
    assert str(home()) in caplog.text
    assert output_folder(tmp_path / "kept", "sweep") == tmp_path / "kept"


def test_a_run_comes_back_if_its_replacement_was_killed_between_the_two_renames(tmp_path):
    for name in (".run.old", ".run.partial"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "result.json").write_text(name)
    check_replaceable(tmp_path / "run")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert (tmp_path / "run/result.json").read_text() == ".run.old"
