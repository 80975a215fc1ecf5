import contextlib
import types

import numpy as np
import pytest
import sluice


def refused(name):
    return pytest.raises(
        sluice.InvalidProgram, match=rf'{__file__}:\d+: error: "{name}" is rebound'
    )


@pytest.mark.parametrize(
    "start", [lambda b: b.var(0), lambda b: b.constant(0), lambda b: 0, lambda b: np.zeros(2, int)]
)
def test_a_name_that_would_not_carry_its_value_is_refused(b, start):
    total = start(b)
    with refused("total"), b.repeat(3) as i:
        total = total + i


def test_so_is_one_that_shares_its_var_with_another_name(b):
    x = b.constant(1.0)
    h = x
    with refused("h"), b.repeat(3):
        h = h * x


def test_so_are_a_swap_and_a_python_counter(b):
    first, second = b.var(0), b.var(1)
    with refused("first"), b.repeat(3):
        first, second = second, first + second
    count = 0
    with refused("count"), b.repeat(3):
        count += 1


def test_so_is_a_state_that_starts_as_none(b):
    state = None
    with refused("state"), b.repeat(3) as i:
        state = (i, i) if state is None else (state[1], i)


def test_so_are_elements_and_attributes(b):
    states = [b.var(0), b.var(1)]
    with refused(r"states\[0\]"), b.repeat(3):
        states = [state + 1 for state in states]
    totals = {"loss": 0.0}
    with refused(r"totals\['loss'\]"), b.repeat(3):
        totals["loss"] += b.constant(1.0)


class Cell:
    __slots__ = ("state",)

    def step(self):
        self.state = self.state + 1


def test_so_is_a_change_that_a_helper_makes(b):
    model = types.SimpleNamespace(cell=Cell())
    model.cell.state = b.var(0)
    with refused("model.cell.state"), b.repeat(3):
        model.cell.step()


def test_so_is_a_name_under_a_helpers_with(b):
    @contextlib.contextmanager
    def twice():
        with b.repeat(2):
            yield

    x = b.var(1)
    with refused("x"), twice():
        x = x * 2


def test_so_is_a_name_at_the_top_of_a_script(b):
    code = "x = b.var(1)\nwith b.repeat(2):\n    x = sluice.stack([x * k for k in (2,)])[0]"
    with pytest.raises(sluice.InvalidProgram, match='<string>:2: error: "x" is rebound'):
        exec(code, {"b": b, "sluice": sluice})


def test_a_notebook_cell_can_be_run_twice():
    cell = """
b = sluice.Builder()
total = b.var(0)
with b.repeat(3) as i:
    total += i
with b.for_each(sluice.rows(sluice.range(b, 0, 5))) as x:
    total += x
b.result("total", total)
"""
    names = {"sluice": sluice, "i": 0}
    for _ in range(2):
        exec(cell, names)
        assert sluice.Executor().run(names["b"].build())["total"] == 13


def test_importing_everything_leaves_the_builtins_alone():
    names = {}
    exec("from sluice import *", names)
    assert names["Builder"] is sluice.Builder
    assert names.keys().isdisjoint({"range", "bool", "abs", "round"})


def test_a_name_that_a_branch_gives_to_another_value_is_refused(b):
    best, other = b.constant(1), b.constant(2)
    with refused("best"), b.if_(other > best):
        best = other
    b.result("best", best)
    rate = 0.1
    with refused("rate"), b.if_(other > 1):
        rate = 0.01
    b.result("rate", rate)


def test_a_var_from_inside_a_branch_cannot_be_used_after_it(b):
    with b.if_(b.param("flag", sluice.bool)):
        inner = b.constant(1) + 1
    b.result("inner", inner)
    with pytest.raises(sluice.InvalidProgram, match="assigned"):
        b.build()


def test_names_may_be_reused_from_one_loop_to_the_next(b, run):
    total = b.var(0)
    for count in (2, 3):
        with b.repeat(count) as i:
            x = i + 1
            for k in range(count):
                x = x + k
            total += x
    assert run(total) == (2 + 3) + (4 + 5 + 6)


def test_updates_in_place_carry_whatever_made_the_var(b, run):
    product = b.constant(1) + 0
    weights = {"w": b.var(0)}
    with b.repeat(3) as i:
        product *= 2
        with b.if_(i > 0):
            product += 1
        for weight in weights.values():
            weight -= 1
    assert run(product, weights["w"]) == [11, -3]


def test_containers_that_grow_in_a_loop_are_refused(b):
    states = [b.constant(0)]
    with pytest.raises(sluice.InvalidProgram, match='"states" gets one item'), b.repeat(3):
        states.append(states[-1] + 1)
    sums = {}
    with refused(r"sums\['h'\]"), b.repeat(3) as i:
        sums["h"] = sums.get("h", 0) + i


def test_state_behind_a_bound_method_or_in_a_closure_is_refused(b):
    def counter(count):
        def step():
            nonlocal count
            count = count + 1

        return step

    def bound(state):
        cell = Cell()
        cell.state = state
        return cell.step

    for step in (counter(b.var(0)), bound(b.var(0))):
        with refused(r"step\..*"), b.repeat(3):
            step()


def test_python_data_that_a_body_changes_is_refused(b):
    settings, weights, word = types.SimpleNamespace(rate=1.0), np.ones(2), "a"
    with refused("settings.rate"), b.repeat(3):
        settings.rate *= 0.5
    with refused("weights"), b.repeat(3):
        weights = weights * 2
    with refused("word"), b.if_(False):
        word = "b"
    b.result("word", word)


class Layer:
    def __init__(self):
        self.last = self.memory = None
        self.calls = 0

    def note(self, x):
        self.calls += 1
        self.last = x + 1
        return self.last

    def remember(self, x):
        self.memory = x if self.memory is None else self.memory + x


def test_a_placeholder_may_be_written_unless_it_is_read_first(b):
    layer, shown = Layer(), {"loss": 0.0}
    with b.repeat(3) as i:
        shown["loss"] = shown["more"] = layer.note(i)
    with refused("layer.memory"), b.repeat(3) as i:
        layer.remember(i)


def test_pythons_own_jump_out_of_a_branch_is_refused(b):
    def clamp(x):
        with b.if_(x < 0):
            return 0
        return x

    with pytest.raises(sluice.InvalidProgram, match="Python's `return` acts now"):
        clamp(b.constant(5))
