"""The one linear model, against closed forms and against the engines."""

import numpy as np
import pytest
from scipy import sparse

import apnn_hw
from apnn_hw.engines.reference import steady_states
from apnn_hw.loop.linear import Linearization, fed_states, linearized, loop_of, small_signal_circuit

NAN = np.nan


def network(t3, t4, hidden=None, **keys):
    size, inputs = np.shape(t3)
    links = {"x": {"weights": t3}, "y": {"weights": t4}}
    layers = {
        "x": {"kind": "input", "size": inputs},
        "y": {"kind": "floating", "size": size, "from": links, **keys},
    }
    for name, (source, weight, back, more) in (hidden or {}).items():
        layers[name] = {"kind": "hidden", "size": 1, "from": {source: {"weights": weight}}, **more}
        links[name] = {"weights": back}
    return apnn_hw.Netlist({"layers": layers})


def test_a_leak_steadies_a_loop_in_every_study():
    netlist = network([[1.0]], [[1.05]], analog={"leakage": 0.2})
    report, run = apnn_hw.analyze(netlist, [[1.0]]), apnn_hw.simulate(netlist, [[1.0]])
    assert report.spectral_radius == pytest.approx(1.05 / 1.2) == report.growth_per_period
    assert report.noise_gain == pytest.approx(1 / 0.15) == run.state["y"][0, 0]
    assert (report.timing_verdict, run.outcome[0]) == ("converges", "settled")
    assert "converges only as built" in report.advice[0]


@pytest.mark.parametrize("chip", range(6))
def test_a_gain_error_is_in_the_loop_of_every_study(chip):
    netlist = network([[1.0]], [[0.97]], analog={"gain_error": 0.1}).set({"chip": chip})
    first = apnn_hw.simulate(netlist, [[1.0]], until="15ns").state["y"][0, 0]
    report, stable = apnn_hw.analyze(netlist, [[1.0]]), 0.97 * first < 1
    assert report.spectral_radius == pytest.approx(0.97 * first)
    assert (report.timing_verdict == "converges") == stable == ("unstable" not in report.advice[0])
    assert (apnn_hw.simulate(netlist, [[1.0]]).outcome[0] == "settled") == stable
    assert apnn_hw.chip_yield(netlist, [[1.0]], chips=1, workers=1).unstable[0] != stable


@pytest.mark.parametrize(("tau", "stable"), [("0ns", False), ("5ns", False), ("7ns", True)])
def test_a_slow_node_steadies_an_overshoot(tau, stable):
    """The step is 1 − 2.5 (1 − exp(−10 ns / tau)), which passes −1 at tau = 6.2 ns."""
    netlist = network([[1.0]], [[-1.5]], analog={"tau": tau})
    report = apnn_hw.analyze(netlist, [[1.0]])
    assert loop_of(netlist.circuit).is_stable == stable == (report.timing_verdict == "converges")
    share = 1 - np.exp(-10 / float(tau[:-2])) if tau != "0ns" else 1
    assert report.spectral_radius == pytest.approx(abs(1 - 2.5 * share))
    assert ("It converges in about" in report.advice[0]) == stable


@pytest.mark.parametrize("keys", [{"tau": "200ns"}, {"tau": "50ns", "gain_bandwidth_hz": 1e7}])
@pytest.mark.parametrize("feedback", [0, 0.5])
def test_the_radius_of_an_analog_loop_is_the_rate_at_which_its_run_converges(keys, feedback):
    netlist = network([[1.0]], [[feedback]], analog=keys)
    report, result = apnn_hw.analyze(netlist, [[1.0]]), apnn_hw.simulate(netlist, [[1.0]])
    errors = 1 / (1 - feedback) - result.sample(np.arange(1000) * 10_000 + 9_999)[0, :, 1]
    assert report.spectral_radius == pytest.approx(errors[61] / errors[60], rel=1e-3)
    assert report.predicted_iterations == pytest.approx(np.argmax(errors < 1e-6), rel=0.1)
    assert not report.one_step_suffices


@pytest.mark.parametrize("seed", range(8))
def test_the_solved_steady_state_is_where_the_engine_rests(seed):
    random = np.random.default_rng(seed)
    hidden = {
        "g": ("x", [[0.5, -1]], random.normal(size=(3, 1)), {"function": "tanh", "bias": 0.25}),
        "h": ("y", [[0.5, 0.25, -0.5]], random.normal(size=(3, 1)) / 4, {"bias": 0.5}),
        "k": ("h", [[0.5]], random.normal(size=(3, 1)) / 4, {"bias": -0.125}),
    }
    keys = {"bias": random.normal(size=3), "clamp_relaxation": [1, 0.5][seed % 2]}
    if seed > 3:
        keys["analog"] = {"leakage": 0.3, "gain_error": 0.1, "offset": 0.1, "tau": "3ns"}
    netlist = network(random.normal(size=(3, 2)), random.normal(size=(3, 3)) / 5, hidden, **keys)
    run = apnn_hw.simulate(netlist, [[1, 2, NAN, NAN, NAN], [1, -1, 0.5, NAN, NAN]])
    assert steady_states(netlist.circuit, run.clamps) == pytest.approx(run.states, abs=1e-7)


def test_a_soft_clamp_stays_in_the_loop():
    netlist = network([[1.0], [2.0]], [[0.5, 0.25], [0.125, 0]], clamp_relaxation=0.75, bias=1)
    loop = loop_of(netlist.circuit, np.array([True, True, False]))
    assert (loop.moving.tolist(), loop.free.tolist()) == ([0, 1, 1], [0, 0, 1])
    assert loop.t3.tolist() == [[0.25, 0.75], [2, 0]]
    assert loop.t4.tolist() == [[0.125, 0.0625], [0.125, 0]]
    assert loop.bias.tolist() == [0.25, 1]


def test_relaxing_and_folding_keep_the_steady_state():
    loop = loop_of(network([[1.0], [0.0]], [[0.5, 0], [1, 0.75]], bias=[1, 0]).circuit)
    relaxed, folded, start = (
        loop.relaxed(np.array([2, 1.0])),
        loop.folded(),
        np.array([[2.0, 0, 0]]),
    )
    assert relaxed.t4.tolist() == [[0, 0], [1, 0.75]]
    assert (folded.t3.tolist(), folded.bias.tolist(), folded.radius) == ([[2], [8]], [2, 8], 0)
    for each in (loop, relaxed, folded):
        assert each.steady_states(start).tolist() == [[2, 6, 24]]
    assert loop.noise_gain == pytest.approx(np.sqrt((4 + 64) / 2))


def test_a_steady_state_that_is_not_unique_is_the_one_nearest_the_start():
    loop = loop_of(network([[0.0], [0.0]], [[0.5, 0.5], [0.5, 0.5]]).circuit)
    rests = loop.steady_states(np.array([[0, 1, 3], [np.inf, 1, 3]]))
    assert rests[0] == pytest.approx([0, 2, 2])
    assert np.isnan(rests[1, 1:]).all() and np.isnan(loop.steady_weights).all()
    assert not loop.is_stable


def test_with_every_switch_closed_nothing_moves():
    loop = loop_of(network([[1.0]], [[2.0]]).circuit, np.array([True, True]))
    assert (loop.radius, loop.noise_gain, loop.is_stable) == (0, 0, True)


def test_a_large_sparse_loop_stays_sparse():
    half = sparse.eye_array(3200, format="csr") / 2
    loop = loop_of(network(half, half).circuit).relaxed(np.full(3200, 1.5))
    assert sparse.issparse(loop.t3) and sparse.issparse(loop.t4)
    assert (loop.t3[7, 7], loop.t4[7, 7]) == (0.75, 0.25)


def test_linear_hidden_layers_can_be_seen_through():
    circuit = network([[1.0]], [[0.5]], {"h": ("x", [[3.0]], [[1.0]], {})}).circuit
    assert circuit.is_linear
    assert loop_of(circuit).steady_weights.tolist() == [[2, 2]]
    assert Linearization(circuit, from_inputs=True).loop().steady_weights.tolist() == [[8]]


def test_activations_and_products_have_their_slopes():
    circuit = network([[1.0]], [[0.5]], function="square", bias=0.25).circuit
    assert loop_of(circuit, around=np.array([1, 1.0])).t4 == pytest.approx(2 * 1.75 * 0.5)
    assert loop_of(circuit).t4 == 0.5
    hidden = {"h": ("y", "unity", [[1.0], [0.0]], {"combine": "product"})}
    circuit = network([[1.0], [1.0]], np.zeros((2, 2)), hidden).circuit
    for y in ([3, 5], [0, 5]):
        t4 = loop_of(circuit, around=np.array([1.0, *y, 0])).t4
        assert t4 == pytest.approx(np.array([y[::-1], [0, 0]]))


def test_a_curved_loop_is_analysed_where_it_rests():
    netlist = network([[1.0]], [[2.0]], function="sigmoid")
    y, report = apnn_hw.simulate(netlist, [[-1.0]]).state["y"][0, 0], apnn_hw.analyze(netlist, [-1])
    assert report.spectral_radius == pytest.approx(2 * y * (1 - y))
    assert (report.timing_verdict, report.is_linear, report.folded) == ("converges", False, None)


def test_fed_states_are_what_the_registers_hold():
    slow = {"analog": {"tau": "1us", "leakage": 1.0, "thermal_noise": 0.1}}
    hidden = {"g": ("x", [[3.0]], [[1.0]], slow), "h": ("y", [[1.0]], [[0.5]], {})}
    circuit = network([[1.0]], [[0.0]], hidden).set({"layers.x.state_format": "s4f1"}).circuit
    fed = fed_states(circuit, np.array([[0.6, NAN, NAN, NAN]]))
    np.testing.assert_array_equal(fed, [[0.5, NAN, 0.75, NAN]])


def test_the_twin_for_small_errors_has_the_loop_and_nothing_else():
    keys = {"function": "relu", "bias": 1, "box": [0, 2], "clamp_relaxation": 0.5}
    keys |= {"analog": {"leakage": 1.0, "offset": 1, "read_noise": 0.1}}
    keys |= {"trigger": "change", "send_threshold": 0.5}
    circuit = network([[1.0], [1.0]], [[0.5, 0.25], [1, 2]], **keys).circuit
    sloped = linearized(circuit, np.ones(3))
    twin = small_signal_circuit(sloped)
    assert loop_of(twin).t4.tolist() == [[0.25, 0.125], [0.5, 1]]
    assert not (loop_of(twin).t3.any() or loop_of(twin).bias.any() or twin.is_noisy)
    assert twin.is_linear and (twin.initial != 0).tolist() == [False, True, True]
    assert (twin["y"].clamp_relaxation, twin["y"].timing.send_threshold) == (0.5, 0)
    part = small_signal_circuit(sloped, np.array([False, False, True]))
    assert loop_of(part).t4.tolist() == [[0, 0], [0.5, 1]] and part.initial[1] == 0
