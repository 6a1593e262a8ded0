import pytest

from weaktag.platform.sweeps.reading import read_spec
from weaktag.platform.sweeps.spec import Tasks, read_data


@pytest.mark.parametrize(
    ("space", "voters"),
    [
        ({"tau": {"low": 0.3, "high": 0.9}}, 2),
        ({"tau": [0.4, 0.6], "gamma": [2.5, 10]}, 2 + 2 * 2),
        ({"voters": {"low": 2, "high": 7}}, 7),
        ({"gamma": {"low": 2, "high": 9}}, 2),
        ({"gamma": list(range(6, 30))}, 2),
    ],
    ids=["shared by all", "a short list", "the most voters", "a range", "more values than trials"],
)
def test_voters_are_planned_only_if_trials_are_likely_to_use_them(write_spec, space, voters):
    fixed = {} if "voters" in space else {"voters": 2}
    spec = read_spec(write_spec(settings=fixed, algorithms="cupul", space=space, trials=8))
    assert len(Tasks(spec, read_data(spec), "cpu").shared_voters()) == voters + 3  # Three hold out strings.
