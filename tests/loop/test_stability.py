"""Each stability test, and the loops that are put to it, against closed forms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from apnn_hw import Netlist
from apnn_hw.circuit import Linearity
from apnn_hw.loop import stability
from apnn_hw.loop.growth import Budget, OutOfBudget
from apnn_hw.loop.timed import parts_of

PAIR = [[0.2, 0.5], [0.5, 0.2]]
SWAP = [[0.1, 0.9], [-0.8, 0.3]]


def ring(weights, link=None, **keys):
    """One floating layer with no input, so that its state is its error. Its period is 10 ns."""
    links = {"y": {"weights": np.array(weights, float), **(link or {})}}
    initial = np.random.default_rng(1).uniform(0.5, 1, len(weights))
    layer = {"kind": "floating", "size": len(weights), "from": links, "initial": initial, **keys}
    return Netlist({"time_unit": "ps", "layers": {"y": layer}})


def parts(netlist, closed=(), tick_ps=0):
    mask = np.isin(range(netlist.circuit.size), closed)
    return list(parts_of(netlist.circuit, mask, tick_ps, Budget(1e9)))


def timed(*arguments, **keys):
    (part,) = parts(ring(*arguments, **keys))
    return part.loop


def schedule(*arguments, **keys):
    return stability.round_of(timed(*arguments, **keys), Budget(1e9))


def radius(matrix):
    return np.abs(np.linalg.eigvals(matrix)).max()


@pytest.mark.parametrize(
    ("weights", "link", "keys", "growth"),
    [
        ([[0.5]], {"delay": 9000}, {}, 0.5),
        ([[0.5]], {"delay": 9001}, {}, 0.5 ** (1 / 2)),
        ([[-0.5]], {"delay": 10_000}, {"latency": 15_000}, 0.5 ** (1 / 3)),
        (PAIR, {}, {}, 0.7),
        (PAIR, {"delay": 10_000}, {}, 0.7**0.5),
        (SWAP, {}, {}, 0.75**0.5),
        # The second neuron reads the first one's new value, as in Gauss and Seidel's method.
        (SWAP, {}, {"phase": [0, 35_000]}, radius([[0.1, 0.9], [-0.08, 0.3 - 0.72]])),
        (SWAP, {}, {"phase": [5000, 0]}, radius([[0.1 - 0.72, 0.27], [-0.8, 0.3]])),
        (SWAP, {}, {"period": [10_000, 5000]}, radius(np.dot(SWAP, [[1, 0], [-0.8, 0.3]]))),
        ([[-3]], {}, {"analog": {"tau": 40_000}}, abs(1 - 4 * (1 - math.exp(-0.25)))),
        ([[0.6]], {}, {"analog": {"tau": 40_000, "leakage": 1}}, 1 - 0.7 * (1 - math.exp(-0.5))),
    ],
)
def test_the_growth_of_a_schedule(weights, link, keys, growth):
    found = schedule(weights, link, **keys)
    assert found.round_ps == 10_000
    assert found.growth(Budget(1e9)) == pytest.approx(growth)


def test_a_slow_node_on_the_faster_of_two_clocks_keeps_its_charge():
    shares = 1 - np.exp(-np.array([10, 5]) / 9)
    both = np.eye(2) + shares[:, None] * (SWAP - np.eye(2))
    found = schedule(SWAP, period=[10_000, 5000], analog={"tau": 9000})
    assert found.growth(Budget(1e9)) == pytest.approx(radius(both @ [[1, 0], both[1]]))


@pytest.mark.parametrize(
    ("link", "keys", "is_lockstep"),
    [
        ({"delay": 20_000}, {}, True),
        ({"delay": 20_000, "self_delay": 0}, {}, False),
        ({}, {"phase": [0, 5000]}, False),
        ({}, {"period": [640, 10], "latency": 1}, False),
        ({}, {"period": [650, 10], "latency": 1}, None),
        ({}, {"trigger": "poisson"}, None),
        ({}, {"trigger": "change"}, True),
        ({}, {"trigger": "change", "send_threshold": 0.1}, None),
        ({}, {"trigger": "change", "analog": {"tau": 10}}, None),
        ({}, {"trigger": "change", "latency_jitter": 1}, None),
        ({"delay": 1500}, {"trigger": "change"}, None),
        # An edge must come before its neighbour's new result, and after the one before it.
        ({}, {"jitter": 499}, True),
        ({}, {"jitter": 500}, None),
        ({"delay": 7000, "delay_jitter": 1000}, {"latency_jitter": 500, "jitter": 250}, True),
        ({"delay": 7000, "delay_jitter": 1001}, {"latency_jitter": 500, "jitter": 250}, None),
        ({"delay": 7000, "delay_jitter": 2001}, {}, None),
        ({"delay": 7000}, {"latency_jitter": 2001}, None),
        ({}, {"jitter": 1, "analog": {"tau": 10}}, None),
    ],
    ids=str,
)
def test_which_timings_repeat(link, keys, is_lockstep):
    found = schedule(SWAP, link, **keys)
    assert (found and found.is_lockstep) == is_lockstep


def test_jitter_cannot_make_a_neuron_read_its_own_future():
    assert schedule([[0.5]], jitter=2000).growth(Budget(1e9)) == pytest.approx(0.5)


def test_a_stimulus_off_the_grid_spoils_a_self_timed_schedule():
    found = (parts(ring(SWAP, trigger="change"), tick_ps=tick)[0] for tick in (3000, 3500))
    assert [part.loop.clocks.is_clocked.all() for part in found] == [True, False]


@pytest.mark.parametrize("size", [2, 150])
def test_gains_are_norms_of_the_weights_times_the_steepest_slopes(size):
    weights = np.random.default_rng(0).normal(size=(size, size))
    loop = timed(weights, function=["sigmoid", "tanh"] * (size // 2))
    steepest = weights * ([0.25, 1] * (size // 2))
    assert stability.any_schedule_gain(loop, Budget(1e9)) == pytest.approx(radius(abs(steepest)))
    assert stability.lockstep_gain(loop, Budget(1e9)) == pytest.approx(np.linalg.norm(steepest, 2))


def slack(own, other, overlaps, self_overlaps=0, share=1):
    """μ (1 − λmax), by the formula in `descent_slack`, for two neurons that are alike."""
    risk = overlaps * abs(other) + self_overlaps * abs(own) - own - 2 * (1 / share - 1)
    return min((1 - risk) / 2, 1) * (1 - own - abs(other))


WEAK = [[0.2, -0.1], [-0.1, 0.2]]


@pytest.mark.parametrize(
    ("link", "keys", "expected"),
    [
        ({}, {}, slack(0.2, 0.1, 1)),
        ({}, {"box": [0, 1]}, slack(0.2, 0.1, 1)),
        ({}, {"phase": [0, 1000]}, slack(0.2, 0.1, 0)),
        ({}, {"phase": [0, 999]}, slack(0.2, 0.1, 1)),
        ({}, {"phase": [0, 9000]}, slack(0.2, 0.1, 0)),
        ({}, {"phase": [0, 9001]}, slack(0.2, 0.1, 1)),
        ({}, {"phase": [0, 3000], "jitter": 400, "latency_jitter": 100}, slack(0.2, 0.1, 0)),
        ({}, {"phase": [0, 2800], "jitter": 400, "latency_jitter": 100}, slack(0.2, 0.1, 1)),
        ({}, {"phase": [0, 7200], "jitter": 400, "latency_jitter": 100}, slack(0.2, 0.1, 1)),
        ({"delay_jitter": 500}, {"phase": [0, 1400]}, slack(0.2, 0.1, 1)),
        ({"delay": 10_000, "self_delay": 0}, {}, slack(0.2, 0.1, 3)),
        ({"delay": 10_000}, {}, slack(0.2, 0.1, 3, 2)),
        ({"delay": 4100}, {"period": [10_000, 11_000]}, slack(0.2, 0.1, 2**0.5)),
        ({}, {"trigger": "change", "latency_jitter": 400}, slack(0.2, 0.1, 3)),
        ({}, {"analog": {"tau": 5000}}, slack(0.2, 0.1, 1, share=1 - math.exp(-2))),
        ({}, {"analog": {"tau": 5000}, "jitter": 100}, slack(0.2, 0.1, 1, 0, 1 - math.exp(-2.04))),
        ({}, {"analog": {"tau": 90_000}}, 0.7),
        ({"delay": 40_000}, {}, 0),
        ({}, {"trigger": "poisson"}, 0),
        ({}, {"function": "tanh"}, 0),
        ({}, {"box": [0, 1], "box_relaxation": 0.5}, 0),
    ],
    ids=str,
)
def test_the_descent_slack_counts_the_writes_that_miss_each_other(link, keys, expected):
    assert stability.descent_slack(timed(WEAK, link, **keys), Budget(1e9)) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("keys", "distance"), [({}, 1 / 0.7), ({"box": [0, 1]}, (2 + 0.301) / 0.7)], ids=str
)
def test_an_unsymmetric_part_is_taken_off_the_descent_slack(keys, distance):
    tilted = np.add(WEAK, [[0, 0.001], [-0.001, 0]])
    lost = 0.001 * 2 * (2 + distance * (2 + 0.301)) * 0.7
    found = stability.descent_slack(timed(tilted, **keys), Budget(1e9))
    assert found == pytest.approx(slack(0.2, 0.1, 1) - lost)
    assert not stability.descent_slack(timed(tilted, analog={"slew_per_ns": 1}), Budget(1e9))


def test_there_is_no_descent_without_an_energy_that_is_bounded_below():
    assert not stability.descent_slack(timed([[1.01]]), Budget(1e9))


def test_extra_delay_spares_a_neurons_link_to_itself():
    assert timed(PAIR, {"delay": 5}).delayed(10).delay_ps.tolist() == [5, 15, 15, 5]


def two_layers(y_from_z):
    def layer(**weights):
        return {
            "kind": "floating",
            "size": 1,
            "from": {s: {"weights": [[w]]} for s, w in weights.items()},
        }

    z = layer(y=0.3, z=0.4) | {"box": [0, 1]}
    return Netlist({"layers": {"y": layer(y=0.2, z=y_from_z), "z": z, "out": layer(z=9)}})


def test_a_circuit_falls_into_the_loops_that_feed_back():
    first, second = parts(two_layers(0))
    assert (first.loop.weights.tolist(), second.loop.weights.tolist()) == ([0.2], [0.4])
    assert (first.loop.linearity, second.loop.linearity) == (Linearity.LINEAR, Linearity.CLIPPED)
    (both,) = parts(two_layers(0.1))
    assert (both.neurons.tolist(), both.loop.linearity) == ([0, 1], Linearity.CLIPPED)
    assert [part.neurons.tolist() for part in parts(two_layers(0.1), closed=[0])] == [[1]]
    with pytest.raises(OutOfBudget):
        next(parts_of(two_layers(0).circuit, np.zeros(3, bool), 0, Budget(1e5)))


def test_a_soft_clamp_and_a_leak_scale_the_loop():
    (part,) = parts(ring(SWAP, clamp_relaxation=0.75, analog={"leakage": 1}), closed=[1])
    assert_allclose(part.loop.matrix(part.loop.weights).toarray(), np.multiply(SWAP, [0.5, 0.125]))


@pytest.mark.parametrize(("trigger", "share"), [("clock", 1 - math.exp(-1)), ("poisson", 1)])
def test_read_noise_has_the_power_of_the_loudest_column(trigger, share):
    node = {"read_noise": 0.1, "tau": 20_000, "leakage": 1}
    (part,) = parts(ring(SWAP, analog=node, trigger=trigger))
    assert part.read_variance == pytest.approx(0.1**2 * (0.81 + 0.09) * (share / 2) ** 2)
