import pytest

from weaktag.errors import WeaktagError
from weaktag.platform.ray.session import Capacity, Machine

HEAD, GPU_NODE = Machine(0), Machine(4, 1)


@pytest.mark.parametrize(
    ("fits", "free", "workers", "cores"), [(1, 8, 1, 8), (3, 8, 3, 2), (20, 8, 8, 1), (1, 3, 1, 3), (5, 0, 1, 1)]
)
def test_fits_share_out_the_free_cores(fits, free, workers, cores):
    capacity = Capacity((Machine(8),), Machine(free))
    assert capacity.cores_for_each(fits) == cores
    assert capacity.train_workers(fits, cores, 0) == workers


def test_a_fit_never_asks_for_more_cores_than_a_node_has():
    assert Capacity((HEAD, Machine(4), Machine(4)), Machine(8)).cores_for_each(1) == 4


@pytest.mark.parametrize(("share", "slots"), [(1, 2), (0.5, 4), (0.4, 4), (0.1, 8)])
def test_fits_share_gpus_as_far_as_the_cores_go(share, slots):
    assert Capacity((GPU_NODE, GPU_NODE), Machine(8, 2)).slots(1, share) == slots


def test_a_cluster_that_has_scaled_to_zero_still_offers_its_gpus():
    asleep = Capacity((HEAD,), Machine(0), (HEAD, GPU_NODE, GPU_NODE, GPU_NODE))
    asleep.check(4, 1)
    assert asleep.slots(1, 1) == 3
    with pytest.raises(WeaktagError, match=r"largest node .* has 4"):
        asleep.check(5, 1)


@pytest.mark.parametrize("nodes", [(HEAD,), (HEAD, GPU_NODE), (GPU_NODE, GPU_NODE)])
def test_voters_make_do_with_the_nodes_that_there_are(nodes):
    assert Capacity(nodes, GPU_NODE).train_workers(5, 1, 1) == (1, 5)
