from itertools import islice

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from weaktag.datasets.corpus import ranges
from weaktag.models.inference import by_size
from weaktag.models.inputs.batches import pack, shuffled

sizes = st.lists(st.integers(1, 256), min_size=1, max_size=40).map(np.array)


@given(sizes, st.booleans())
def test_packed_windows_stay_within_a_row_and_never_overlap(sizes, fixed):
    starts, (rows, width) = pack(sizes, fixed)
    assert (starts % width + sizes <= width).all()
    assert (starts // width < rows).all()
    assert len(set(ranges(starts, sizes))) == sizes.sum()


def test_fixed_batches_come_in_few_shapes():
    random = np.random.default_rng(0)
    assert len({pack(random.integers(3, 60, 32), fixed=True)[1] for _ in range(200)}) <= 5


@given(sizes)
def test_batches_by_size_hold_everything_once_and_keep_to_the_budget(sizes):
    batches = list(by_size(np.arange(len(sizes)), sizes, 200))
    assert sorted(np.concatenate(batches)) == list(range(len(sizes)))
    assert all(len(batch) == 1 or len(batch) * sizes[batch].max() <= 200 for batch in batches)


def test_each_epoch_sees_every_window_once():
    batches = list(islice(shuffled(np.arange(10), 4, np.random.default_rng(0)), 5))
    first, second = np.concatenate(batches).reshape(2, 10).tolist()
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second
