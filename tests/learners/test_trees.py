"""The soft trees that correct a default fit: their function, how they are grown, and when they are kept."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings

import polyharm as ph
from polyharm.learners.trees import learner
from polyharm.learners.trees.cuts import CutRows, Cuts
from polyharm.learners.trees.growing import Tree
from polyharm.nn import CascadeModule
from polyharm.terms.soft_trees import ROOT, SoftTrees
from polyharm.testing import assert_close

from ..cases import seeds, tariff


def random_trees(rng, backend, n_splits=14, n_inputs=3, n_outputs=2):
    free, places = [(ROOT, True)] * 2, []
    for split in range(n_splits):
        places.append(free.pop(rng.integers(min(len(free), 3))))
        free += [(split, True), (split, False)]
    parents, passed = map(np.array, zip(*places, strict=True))
    columns, centres = rng.integers(n_inputs, size=n_splits), rng.choice([-0.5, 0.3], n_splits)
    slopes, jumps = rng.choice([-2.0, 1.5], n_splits), rng.standard_normal((n_splits, n_outputs))
    return SoftTrees(n_inputs, columns, centres, slopes, parents, passed, jumps, np.ones(n_outputs), backend)


def by_definition(trees, x):
    """The outputs for one row in torch, split by split."""
    reach, gates, total = [], [], torch.tensor(trees.offset)
    for split, parent in enumerate(trees.parents):
        gates.append(torch.sigmoid(2 * trees.slopes[split] * (x[trees.columns[split]] - trees.centres[split])))
        if parent == ROOT:
            reach.append(1.0)
        else:
            reach.append(reach[parent] * (gates[parent] if trees.passed[split] else 1 - gates[parent]))
        total = total + reach[split] * gates[split] * torch.tensor(trees.jumps[split])
    return total


@settings(max_examples=settings.default.max_examples // 4)  # torch differentiates the definition slowly
@given(seed=seeds)
def test_outputs_and_derivatives_follow_the_definition(backend, seed):
    rng = np.random.default_rng(seed)
    trees, X = random_trees(rng, backend), rng.standard_normal((3, 3))
    first = torch.func.jacrev(by_definition, argnums=1)
    expected = by_definition, first, torch.func.jacrev(first, argnums=1)
    with backend.scope():
        for method, definition in zip((trees, trees.jacobian, trees.hessian), expected, strict=True):
            wanted = torch.stack([definition(trees, row) for row in torch.tensor(X)]).numpy()
            np.testing.assert_allclose(backend.to_host(method(backend.asarray(X, "float64"))), wanted, atol=1e-12)


def test_a_sum_of_trees_is_their_sum_on_any_number_of_rows(rng):
    parts, X = [random_trees(rng, ph.get_backend("numpy")) for _ in range(3)], rng.standard_normal((9000, 3))
    assert_close(SoftTrees.sum_of(parts)(X), sum(part(X) for part in parts), 1e-12)


@pytest.mark.parametrize(
    "damage",
    [
        {"columns": np.full(14, 3)},
        {"parents": np.arange(14)},
        {"parents": np.arange(14) - 1},
        {"parents": np.minimum(np.arange(14) - 1, 0)},
        {"jumps": np.ones((14, 3))},
    ],
)
def test_splits_that_make_no_trees_are_refused(damage, rng):
    with pytest.raises(ValueError, match="trees'"):
        replace(random_trees(rng, ph.get_backend("numpy")), **damage)


def mixed_columns(rng, n_rows):
    """Continuous, constant, a rare indicator, few levels, and a pile at a floor."""
    columns = rng.standard_normal(n_rows), np.ones(n_rows), rng.random(n_rows) < 0.1, rng.integers(5, size=n_rows)
    return np.column_stack([*columns, np.maximum(rng.standard_normal(n_rows), 0)]).astype(np.float32)


def test_sums_are_over_the_rows_that_pass_each_cut(backend, rng):
    X, values, groups = mixed_columns(rng, 400), rng.standard_normal((2, 400)), rng.integers(-1, 3, size=400)
    cuts = Cuts.of(np.sort(X, axis=0).astype(np.float64))
    with backend.scope():
        rows = CutRows(backend.asarray(X, "float32"), cuts, backend)
        sums = backend.to_host(rows.sums(backend.asarray(values, "float64"), backend.asarray(groups, "int64"), 3))
    passes = np.c_[cuts.slopes * (X[:, cuts.columns] - cuts.centres) > 0, np.ones(400)]
    assert_close(sums, np.einsum("mr,gr,rc->mgc", values, groups == np.arange(3)[:, None], passes), 1e-10)
    assert np.bincount(cuts.columns).tolist()[1:4] == [0, 1, 4]


def test_a_tree_finds_a_rule_and_keeps_its_leaves_when_softened(backend, rng):
    X = rng.integers(8, size=(600, 3)).astype(np.float32)
    y = 1.0 * ((X[:, 0] > 5) & (X[:, 2] < 2)) - (X[:, 1] == 4)
    with backend.scope():
        placed = backend.asarray(X, "float32")
        rows = CutRows(placed, Cuts.of(np.sort(X, axis=0).astype(np.float64)), backend)
        tree = Tree(rows, backend.asarray(np.stack([y, np.ones(600)]), "float64"), 1e-6, 1e-3)
        leaves = backend.to_host(tree.leaf_of_row)
        means = np.bincount(leaves, y) / np.bincount(leaves)
        softened = backend.to_host(tree.softened(means[:, None], 3)(placed))
    np.testing.assert_array_equal(means[leaves], y)
    np.testing.assert_allclose(softened[:, 0], y, atol=5e-3)


def without_trees(predictor):
    return replace(predictor, terms=tuple(term for term in predictor.terms if term.kind != "trees"))


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(1)
    X, y = tariff(rng, 3000)
    return ph.CascadeRegressor(effort=0.3, random_state=0).fit(X, y + 0.2 * rng.standard_normal(3000))


def test_trees_cut_the_error_of_rules_and_the_intervals_follow(model, rng):
    X, y = tariff(rng, 3000)
    predicted, deviations = model.predict(X, return_std=True)
    assert np.std(predicted - y) < 0.85 * np.std(without_trees(model.predictor_).outputs(X)[:, 0] - y)
    errors = predicted - y + 0.2 * rng.standard_normal(3000)
    assert 0.86 < np.mean(np.abs(errors) < 1.645 * deviations) < 0.95


@pytest.mark.parametrize(("loss", "edges"), [("cross_entropy", [1.2]), ("squared_hinge", [0.5, 0.9, 1.3, 1.8])])
def test_trees_help_a_classifier(loss, edges, rng):
    X, y = tariff(rng, 6000)
    labels = np.digitize(y, edges)
    fitted = ph.CascadeClassifier(effort=0.3, loss=loss, random_state=0).fit(X[:3000], labels[:3000])
    logits = without_trees(fitted.predictor_).outputs(X[3000:])
    plain = logits[:, 0] > 0 if len(edges) == 1 else logits.argmax(axis=1)
    assert np.mean(fitted.predict(X[3000:]) != labels[3000:]) < 0.9 * np.mean(plain != labels[3000:])


def test_exact_rules_get_more_trees_than_usual(rng):
    exact = ph.CascadeRegressor(effort=0.3, random_state=0).fit(*tariff(rng, 3000))
    usual_splits = 2 * 4 * 63  # members, trees, and splits
    assert exact.settings_["tree_splits"] > 2 * usual_splits


def test_a_smooth_function_gets_no_trees(rng):
    X = rng.standard_normal((6000, 6))
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 2]) + rng.standard_normal(6000)
    settings = ph.CascadeRegressor(random_state=0).fit(X, y).settings_
    assert "mini_batches" in settings["blend"]
    assert "tree_splits" not in settings


def test_a_model_with_trees_is_saved_moved_and_differentiated(model, backend, rng, tmp_path):
    X, _ = tariff(rng, 20)
    ph.save(model, tmp_path / "model")
    for copy in ph.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))
    moved = ph.load(tmp_path / "model", backend=backend)
    step = 1e-6 * np.eye(6)[0]
    assert_close(moved.jacobian(X)[:, 0], (model.predict(X + step) - model.predict(X - step)) / 2e-6, 1e-4)
    assert_close(moved.hessian(X)[:, 0], (model.jacobian(X + step) - model.jacobian(X - step)) / 2e-6, 1e-3)


def test_a_module_has_the_trees_too(model, rng):
    X, _ = tariff(rng, 20)
    rows = torch.tensor(X, requires_grad=True)
    CascadeModule(model)(rows).sum().backward()
    assert_close(rows.grad, model.jacobian(X), 1e-3)


def test_ctrl_c_among_the_trees_keeps_a_cascade(monkeypatch, rng):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(learner, "boost", interrupt)
    X, y = tariff(rng, 1000)
    estimator = ph.CascadeClassifier(effort=0.1, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, y > 1)
    assert estimator.score(X, y > 1) > 0.6
