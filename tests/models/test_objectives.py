import pickle

import numpy as np
import pytest
import torch

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.conformance import InMemoryRunner
from weaktag.models.digests import digest_of
from weaktag.models.objectives import SparseRows, tensors_of


@pytest.mark.parametrize("distinct", [1, 256, 257])
def test_sparse_rows_have_the_rows_of_the_dense_table(distinct):
    random = np.random.default_rng(distinct)
    rows, codes = random.random((distinct, 3), dtype=np.float32), random.integers(distinct, size=70_000)
    sparse, dense = pickle.loads(pickle.dumps(SparseRows.of(rows, codes))), torch.from_numpy(rows[codes])
    words = torch.from_numpy(random.integers(len(codes), size=2000))
    assert torch.equal(sparse[words], dense[words])
    variants = [sparse, sparse.map(torch.neg), SparseRows.of(rows, codes[1:])]
    assert len(set(map(digest_of, variants))) == 3


@pytest.mark.parametrize(
    "name", ["auto", "cupul", "simple", "mcrf", "partial-perceptron", "transductive-perceptron", "kfold-hard"]
)
def test_no_built_in_algorithm_holds_a_dense_table_of_labels(name, toy):
    fewer = {"voters": 2} if name in ("auto", "cupul") else {"rounds": 1} if name == "kfold-hard" else {}
    algorithm, runner = make_algorithm(name, {"encoder": "bilstm", "steps": 1} | fewer), InMemoryRunner()
    algorithm.train(algorithm.task(toy.dev, None, 0, "cpu"), runner)
    tables = [table for fit in runner.fits for stage in fit.stages for table in tensors_of(stage.objective).values()]
    assert any(isinstance(table, SparseRows) for table in tables)
    assert all(isinstance(table, SparseRows) or table.dim() == 1 for table in tables)
