"""The manual's examples that need PyTorch, and the tables of docs/from-pytorch.md."""

import re

import numpy as np
import pytest
import sluice
import torch
from manual_pages import ROOT, pages, run_examples

X, Y = torch.randn(2, 4, 4, generator=torch.Generator().manual_seed(0))
INDICES = torch.tensor([2, 0, 3, 3])


@pytest.mark.parametrize("page", pages(with_torch=True))
def test_the_examples_of_a_page_run_in_order(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def each_row(heading):
    """Gives a test each pair of PyTorch's code and sluice's from the table under the heading."""
    page = (ROOT / "docs/from-pytorch.md").read_text(encoding="utf-8")
    section = page.split(f"\n### {heading}\n")[1].split("\n#")[0]
    pairs = [
        (theirs, ours)
        for left, right in re.findall(r"^\| (`.*?) \| (.*?) \|", section, re.MULTILINE)
        for theirs in re.findall("`(.*?)`", left)
        for ours in re.findall("`(.*?)`", right)
    ]
    assert pairs
    return pytest.mark.parametrize(("theirs", "ours"), pairs)


@pytest.fixture
def in_torch():
    """The names that the page's code for PyTorch uses."""
    torch.manual_seed(0)
    modules = {"torch": torch, "nn": torch.nn, "optim": torch.optim, "F": torch.nn.functional}
    return modules | {"x": X.clone().requires_grad_(), "y": Y, "i": INDICES}


@pytest.fixture
def in_sluice(b):
    """The names that the page's code for sluice uses."""
    return vars(sluice) | {"b": b, "x": b.constant(X), "y": b.constant(Y), "i": b.constant(INDICES)}


def assert_same(ours, theirs):
    torch.testing.assert_close(torch.as_tensor(ours), torch.as_tensor(theirs))


def copy_weights(b, source, target):
    weights = source.state_dict()
    assert {name for name, _ in target.state().items()} == set(weights)
    target.state().assign([b.constant(weights[name]) for name, _ in target.state().items()])


@each_row("Layers")
def test_a_layer_has_the_same_weights_and_output(b, run, in_torch, in_sluice, theirs, ours):
    reference, layer = eval(theirs, in_torch), eval(ours, in_sluice)
    copy_weights(b, reference, layer)
    if re.search("Dropout|Transformer", theirs):  # Their random numbers differ.
        reference.eval()
        layer.eval()
    x = INDICES if "Embedding" in theirs else torch.randn([4] * (4 if "2d" in theirs else 3))
    expected = reference(x)
    assert_same(run(layer(b.constant(x))), expected[0] if type(expected) is tuple else expected)


@each_row("Tensor functions and losses")
def test_a_function_gives_the_same_result(run, in_torch, in_sluice, theirs, ours):
    assert_same(run(eval(ours, in_sluice)), eval(theirs, in_torch))


@pytest.fixture
def models(b, in_torch, in_sluice):
    """Adds a `model` with the same weights to the names of each side."""
    nn = sluice.nn
    layers = torch.nn.Linear(4, 4, bias=False), torch.nn.BatchNorm1d(4)
    in_torch["model"] = torch.nn.Sequential(*layers)
    in_sluice["model"] = nn.Sequential(nn.Linear(b, 4, 4, bias=False), nn.BatchNorm(b, 4))
    copy_weights(b, in_torch["model"], in_sluice["model"])


@pytest.fixture
def assert_training_agrees(b, run, in_torch, in_sluice, models):
    def train_and_compare():
        for _ in range(5):
            exec("opt.zero_grad(); F.cross_entropy(model(x), i).backward(); opt.step()", in_torch)
        with b.repeat(5):
            eval("opt.minimize(cross_entropy(model(x), i))", in_sluice)
        state = dict(in_sluice["model"].state().items())
        for name, value in zip(state, run(*state.values()), strict=True):
            assert_same(value, in_torch["model"].state_dict()[name])

    return train_and_compare


@each_row("Optimizers")
def test_an_optimizer_takes_the_same_steps(
    in_torch, in_sluice, assert_training_agrees, theirs, ours
):
    exec(f"opt = {theirs}", in_torch)
    exec(f"opt = {ours}", in_sluice)
    assert_training_agrees()


@each_row("Training steps")
def test_a_statement_has_the_same_effect(in_torch, in_sluice, assert_training_agrees, theirs, ours):
    exec("opt = optim.SGD(model.parameters(), 0.1); loss = F.mse_loss(model(x), y)", in_torch)
    exec("opt = optim.Sgd(model, 0.1); loss = mean_squared_error(model(x), y)", in_sluice)
    exec(theirs, in_torch)
    exec(ours, in_sluice)
    assert_training_agrees()


@pytest.mark.parametrize(
    ("ours", "lookalike", "equivalent"),
    [
        ("arg_max(x)", "x.argmax()", "x.argmax(-1)"),
        ("flatten(x[None])", "x[None].flatten()", "x[None].flatten(1)"),
        ("gather(x, i[None])", "x.gather(0, i[None])", "x[i[None]]"),
        ("non_zero(x)", "x.nonzero()", "x.nonzero().T"),
        ("one_hot(i, 4)", "F.one_hot(i, 4)", "F.one_hot(i, 4).float()"),
        ("reduce_sum(cast(i * 50, uint8))", "(i * 50).byte().sum()", "(i * 50).sum().byte()"),
        ("reduce_sum(cast(i * 40, int8))", "(i * 40).char().sum()", "(i * 40).sum().char()"),
        ("reduce_sum(cast(i, int32))", "i.int().sum()", "i.sum().int()"),
        ("i * 2.0", "i * 2.0", "i * 2"),
    ],
)
def test_a_lookalike_differs_as_the_page_says(
    run, in_torch, in_sluice, ours, lookalike, equivalent
):
    result = run(eval(ours, in_sluice))
    assert_same(result, eval(equivalent, in_torch))
    with pytest.raises(AssertionError):
        assert_same(result, eval(lookalike, in_torch))


def test_an_indexed_row_is_not_a_view(b, run):
    x = b.var(b.constant([[0], [0]]))
    row = x[0]
    row += 1
    x[1] += 1
    assert run(x).tolist() == [[0], [1]]


def test_random_numbers_change_only_with_the_seed(b, executor):
    b.result("x", sluice.random_normal(b, [4]))
    first, again, other = (executor.run(b.build(), seed=seed)["x"] for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("theirs", "refused", "instead"),
    [
        ("x + i", "x + i", "x + cast(i, float32)"),
        ("i * 0.5", "i * 0.5", "cast(i, float32) * 0.5"),
        ("(x > 0).sum()", "reduce_sum(x > 0)", "reduce_sum(cast(x > 0, int64))"),
        (
            "F.cross_entropy(x, torch.where(i > 0, i, -100))",
            "cross_entropy(x, where(i > 0, i, -100))",
            "cross_entropy(x, where(i > 0, i, -100), ignore_index=-100)",
        ),
        (
            "F.mse_loss(x, y[0])",
            "mean_squared_error(x, y[0])",
            "mean_squared_error(x, expand(y[0], [4, 4]))",
        ),
        ("x[:1].expand(2, -1)", "expand(x[:1], [2, -1])", "expand(x[:1], [2, size(x, 1)])"),
        ("x[x > 0]", "x[x > 0]", "reshape(x, [-1])[reshape(x > 0, [-1])]"),
        ("x[i, i]", "x[i, i]", "gather_elements(x[i], i[:, None], 1)[:, 0]"),
        (
            "nn.Conv2d(1, 1, 3)(x[None]) * 0",
            "nn.Conv2d(b, 1, 1, 3)(x[None])",
            "nn.Conv2d(b, 1, 1, 3)(unsqueeze(x[None], 0))[0] * 0",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Using a target size")
def test_what_is_refused_has_a_replacement(
    b, executor, in_torch, in_sluice, theirs, refused, instead
):
    b.result("instead", eval(instead, in_sluice))
    assert_same(executor.run(b.build())["instead"], eval(theirs, in_torch))
    with pytest.raises((sluice.InvalidProgram, sluice.RunError)):
        b.result("refused", eval(refused, in_sluice))
        executor.run(b.build())
