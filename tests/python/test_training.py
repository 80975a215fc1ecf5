import numpy as np
import pytest
import sluice
from sluice import nn, optim


class Residual(nn.Module):
    def __init__(self, b, width):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(b, width, width) for _ in range(2))
        self.scale = self.parameter("scale", b.constant(1.0))

    def forward(self, x):
        for layer in self.layers:
            x = x + self.scale * sluice.relu(layer(x))
        return x


def test_a_model_of_ones_own_learns_from_a_stream(b, run):
    points = np.random.default_rng(0).normal(size=(512, 2)).astype(np.float32)
    x, y = b.param("x", sluice.float32[-1, 2]), b.param("y", sluice.int64[-1])
    model = nn.Sequential(nn.Linear(b, 2, 16), Residual(b, 16), sluice.tanh, nn.Linear(b, 16, 2))
    adam = optim.AdamW(model, 0.02, schedule=optim.warm_up(5, optim.cosine_decay(300)))
    with b.repeat(20), b.for_each(sluice.batches(x, y, size=32, shuffle=True)) as (rows, labels):
        adam.minimize(sluice.cross_entropy(model(rows), labels))
    quadrant = (points[:, 0] * points[:, 1] > 0).astype(int)
    assert (run(sluice.arg_max(model(x)), x=points, y=quadrant) == quadrant).mean() > 0.95


def test_weights_have_pytorchs_names_and_can_be_fed_and_returned(b, executor):
    model = nn.Sequential(nn.Relu(), Residual(b, 1))
    model.state().feed_if_given("start")
    b.results("end", model.state().except_prefix("1.layers.1"))
    results = executor.run(b.build(), {"start.1.scale": 5})
    assert list(results) == ["end.1.layers.0.weight", "end.1.layers.0.bias", "end.1.scale"]
    assert results["end.1.scale"] == 5


def test_a_step_by_hand_equals_the_optimizers(b, run):
    by_hand, by_sgd = (nn.Linear(b.constant([[1.0, 2.0]]), b.constant([0.5])) for _ in range(2))
    x = b.constant([[1.0, -1.0]])
    sgd = optim.Sgd(by_sgd, 0.1)
    with b.repeat(3):
        sgd.minimize(sluice.reduce_sum(by_sgd(x) ** 2))
        gradients = sluice.gradients(sluice.reduce_sum(by_hand(x) ** 2), by_hand.parameters())
        for weight, gradient in zip(by_hand.parameters(), gradients, strict=True):
            weight -= 0.1 * gradient
    ours, theirs = run(by_hand.weight, by_sgd.weight)
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)
    assert ours[0, 0] != 1


def test_a_group_and_a_python_schedule_set_the_rates(b, run):
    first, second = b.var(0.0), b.var(0.0)
    groups = [optim.ParameterGroup([second], rate=10)]
    sgd = optim.Sgd([first, second], 1, groups=groups, schedule=lambda step: 1 / (step + 1))
    with b.repeat(2):
        sgd.minimize(first + second)
    assert run(first, second) == [-1.5, -15]


def test_modules_in_a_plain_list_are_refused(b):
    model = nn.Module()
    with pytest.raises(sluice.InvalidProgram, match="ModuleList"):
        model.layers = [nn.Linear(b, 1, 1)]


def test_a_layers_error_names_the_line_that_called_it(b):
    with pytest.raises(sluice.InvalidProgram, match=rf"^{__file__}:\d+: error"):
        nn.Sequential(Residual(b, 4))(b.constant([[1.0]]))
