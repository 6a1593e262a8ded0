import pytest

from weaktag.errors import WeaktagError
from weaktag.platform.execution.ray.capacity import Capacity, Machine, Plan

HEAD, GPU_NODE = Machine(0), Machine(4, 1)


@pytest.mark.parametrize(
    ("fits", "free", "plan"),
    [
        (1, 8, Plan(1, 8, 0)),
        (3, 8, Plan(3, 2, 0)),
        (20, 8, Plan(8, 1, 0)),
        (1, 3, Plan(1, 3, 0)),
        (5, 0, Plan(1, 1, 0)),
    ],
)
def test_fits_share_out_the_free_cores(fits, free, plan):
    assert Capacity((Machine(8),), Machine(free)).plan(fits, None, 0, grow=True) == plan


def test_a_fit_never_asks_for_more_cores_than_a_node_has():
    assert Capacity((HEAD, Machine(4), Machine(4)), Machine(8)).plan(1, None, 0, grow=True) == Plan(1, 4, 0)


@pytest.mark.parametrize(("share", "workers"), [(1, 2), (0.5, 4), (0.4, 4), (0.1, 8)])
def test_fits_share_gpus_as_far_as_the_cores_go(share, workers):
    assert Capacity((GPU_NODE, GPU_NODE), Machine(8, 2)).plan(30, None, share, grow=True) == Plan(workers, 1, share)


def test_a_cluster_that_has_scaled_to_zero_still_offers_its_gpus():
    asleep = Capacity((HEAD,), Machine(0), (HEAD, GPU_NODE, GPU_NODE, GPU_NODE))
    asleep.check(4, 1)
    assert asleep.plan(5, None, 1, grow=True) == Plan(3, 1, 1)
    assert "A new node takes a few minutes" in str(asleep)
    with pytest.raises(WeaktagError, match=r"largest node .* has 4"):
        asleep.check(5, 1)


def test_nodes_that_did_not_come_are_no_longer_counted_on():
    partly = Capacity((HEAD, GPU_NODE), GPU_NODE, (HEAD, GPU_NODE, GPU_NODE, GPU_NODE))
    assert partly.plan(5, None, 1, grow=True).workers == 3
    assert partly.plan(5, None, 1, grow=False).workers == 1
