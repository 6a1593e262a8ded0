import json
import pickle
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from weaktag.errors import WeaktagError
from weaktag.models.digests import digest_of
from weaktag.models.training.fit import FitResult
from weaktag.platform.store import Store

WEIGHTS = {"head": np.arange(6, dtype=np.float32).reshape(2, 3).T, "count": np.array(3)}


def finished(key, role="voter"):
    return FitResult(
        key, {"role": role, "weights": digest_of(WEIGHTS)}, {"predicted.emissions": np.eye(3, dtype=np.float32)}
    )


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("WEAKTAG_HOME", str(tmp_path / "home"))


@pytest.fixture(params=["folder", "s3"])
def anywhere(request, tmp_path):
    if request.param == "folder":
        return Store(tmp_path / "my store")
    return Store(request.getfixturevalue("s3_uri")("team"))


def test_a_published_fit_comes_back_in_another_copy_of_the_store(anywhere):
    assert not anywhere.has("a")
    anywhere.publish(finished("a"), WEIGHTS)
    copy = pickle.loads(pickle.dumps(anywhere))
    result = copy.result("a")
    assert result.facts == finished("a").facts
    np.testing.assert_array_equal(result.predicted.emissions, np.eye(3))
    np.testing.assert_equal(copy.weights(result.checkpoint), WEIGHTS)


def test_the_first_to_publish_wins(anywhere):
    anywhere.publish(finished("a", "first"), None)
    anywhere.publish(finished("a", "second"), None)
    assert anywhere.result("a").facts["role"] == "first"


def test_an_interrupted_write_is_no_entry_and_is_not_pruned_while_it_may_go_on(anywhere):
    with pytest.raises(TypeError):
        anywhere.publish(FitResult("a", {"role": object(), "weights": "d1"}, finished("a").arrays), WEIGHTS)
    assert not anywhere.has("a")
    assert [entry.role for entry in anywhere.entries()] == ["unfinished"]
    assert anywhere.prune() == []
    anywhere.publish(finished("a"), WEIGHTS)
    assert [entry.role for entry in anywhere.entries()] == ["voter"]


def test_fits_and_features_are_listed_and_pruned(anywhere, tmp_path):
    features = tmp_path / "home" / "features" / "f"
    features.mkdir(parents=True)
    (features / "rows.f16").write_bytes(bytes(1000))
    anywhere.publish(finished("a"), None)
    anywhere.publish(finished("b", "final"), WEIGHTS)
    entries = {entry.key: entry for entry in anywhere.entries()}
    assert {key: entry.role for key, entry in entries.items()} == {"a": "voter", "b": "final", "f": "features"}
    assert entries["f"].size == 1000
    assert entries["b"].size > entries["a"].size

    assert anywhere.prune(older_than=timedelta(days=1)) == []
    assert len(anywhere.prune(dry_run=True)) == 3
    assert anywhere.prune(role="voter") == [entries["a"]]
    assert (anywhere.has("a"), anywhere.has("b")) == (False, True)
    anywhere.prune()
    assert anywhere.entries() == []
    assert not features.exists()


def test_only_the_latest_snapshot_is_kept_until_the_fit_is_published_or_pruned(anywhere):
    assert anywhere.load_snapshot("a") is None
    for key, step in (("a", 1), ("a", 2), ("b", 3)):
        anywhere.save_snapshot(key, {"step": np.array(step)})
    assert anywhere.load_snapshot("a") == {"step": 2}
    anywhere.publish(finished("a"), None)
    assert anywhere.load_snapshot("a") is None
    assert [entry.key for entry in anywhere.prune(role="snapshot")] == ["b"]


def test_a_snapshot_that_is_damaged_or_cannot_be_saved_stops_nothing(store, caplog):
    folder = Path(store.uri) / "fits"
    (folder / "a").mkdir(parents=True)
    for name in ("a/snapshot.safetensors", "a/.snapshot.safetensors.999999999-1.part", "b"):
        (folder / name).write_bytes(b"cut short")
    assert store.load_snapshot("a") is None
    store.save_snapshot("a", WEIGHTS)
    assert [path.name for path in (folder / "a").iterdir()] == ["snapshot.safetensors"]
    store.save_snapshot("b", WEIGHTS)
    assert "could not be saved" in caplog.text


def test_a_snapshot_that_is_zeroed_in_part_counts_as_none(store):
    store.save_snapshot("a", {"weights": np.ones(1000)})
    file = Path(store.uri) / "fits" / "a" / "snapshot.safetensors"
    file.write_bytes(file.read_bytes()[:4000] + bytes(100) + file.read_bytes()[4100:])
    assert store.load_snapshot("a") is None


@pytest.mark.parametrize("anywhere", ["s3"], indirect=True)
def test_a_snapshot_too_large_for_s3_to_copy_is_saved(anywhere, monkeypatch):
    from moto.s3.exceptions import InvalidRequest
    from moto.s3.models import S3Backend

    def refuse(*arguments, **options):  # As S3 does above 5 GiB.
        raise InvalidRequest("CopyObject")

    monkeypatch.setattr(S3Backend, "copy_object", refuse)
    large = {"weights": np.arange(3_000_000, dtype=np.float32)}  # Large enough to be uploaded in parts.
    anywhere.save_snapshot("a", large)
    np.testing.assert_equal(anywhere.load_snapshot("a"), large)


def test_a_missing_bucket_is_explained_without_the_password(s3_uri):
    with pytest.raises(WeaktagError, match=r"Cannot write s3://absent/team.*NO_SUCH_BUCKET") as caught:
        Store(s3_uri("team", "absent")).publish(finished("a"), None)
    assert "hunter2" not in str(caught.value)


def test_an_unknown_kind_of_uri_is_refused():
    with pytest.raises(WeaktagError, match=r"Cannot open s4://bucket.*WEAKTAG_STORE"):
        Store("s4://bucket")


def test_a_newer_format_and_a_damaged_file_are_explained(store):
    store.publish(finished("a"), WEIGHTS)
    folder = Path(store.uri) / "fits" / "a"
    next(folder.glob("*.weights.safetensors")).write_bytes(b"cut short")
    with pytest.raises(WeaktagError, match=r"\.weights\.safetensors is missing or damaged"):
        store.weights(store.result("a").checkpoint)
    (folder / "fit.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(WeaktagError, match=r"format 2.*Upgrade weaktag"):
        store.result("a")
    assert [entry.role for entry in store.prune()] == ["unreadable"]


FILL = """
import sys, numpy as np
from weaktag.errors import WeaktagError
from weaktag.models.digests import digest_of
from weaktag.models.training.fit import FitResult
from weaktag.platform.store import Store

def publish(key, size):
    weights = {"w": np.ones(size, np.uint8)}
    store.publish(FitResult(key, {"role": "final", "weights": digest_of(weights)}, {}), weights)

store = Store(sys.argv[1])
publish("first", 100_000)
try:
    publish("large", 2_000_000)
except WeaktagError as error:
    print(error)
publish("later", 100_000)
print(store.has("large"), [int(store.weights(store.result(key).checkpoint)["w"].sum()) for key in ("first", "later")])
"""


def test_a_full_disk_gives_one_message_and_loses_no_finished_fit(tmp_path):
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m small "$0" && exec "$@"', str(tmp_path)]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("this system cannot mount a small disk for one process")
    done = subprocess.run([*mount, sys.executable, "-c", FILL, str(tmp_path)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    message, state = done.stdout.splitlines()
    assert message.startswith(f"Cannot write {tmp_path}/fits/large/")
    assert "the disk is full. Finished fits are safe" in message
    assert state == "False [100000, 100000]"
