"""The timing verdict, against closed forms and long simulations."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from apnn_hw import (
    InputError,
    Netlist,
    analyze,
    load,
    simulate,
    timing_analysis,
    timing_verdict,
    write_failure,
)
from apnn_hw.engines.probe import measure_growth
from apnn_hw.loop.growth import Budget
from apnn_hw.loop.linear import small_signal_circuit
from apnn_hw.loop.stability import descent_slack, round_of
from apnn_hw.loop.timed import parts_of
from apnn_hw.studies.timing import verdict
from tests.conftest import NETLISTS
from tests.loop.test_stability import SWAP, ring

PERIOD_PS = 10_000


def six_neuron(late, theta=1, **keys):
    overrides = {"layers.y.from.y.delay": f"{10 * late}ns", "layers.y.relaxation": theta}
    return load(NETLISTS / "six_neuron.toml", overrides | layer_keys(keys))


def layer_keys(keys):
    return {f"layers.y.{key}": value for key, value in keys.items()}


def verdict_of(netlist, stimuli=None):
    return timing_verdict(netlist, stimuli)["timing_verdict"]


def simulated_growth(netlist, stimuli, periods, target=0.0):
    """From the largest error in two windows, which span the slowest oscillation."""
    window = np.arange(periods // 4)
    times_ps = np.r_[periods // 4 + window, periods - periods // 4 + window] * PERIOD_PS
    states = simulate(netlist, stimuli, until=f"{times_ps[-1]}ps").sample(times_ps)[0]
    early, late = np.abs(states - target).reshape(2, -1).max(axis=1)
    return (late / early) ** (2 / periods)


@pytest.mark.parametrize(
    ("late", "theta", "growth"),
    [(0, 1, 0.9), (1, 1, 0.9245), (2, 1, 0.9397), (3, 1, 0.9901), (4, 1, 1.0113), (1, 1.8, 1.0392)],
)
def test_six_neurons_by_verdict_and_by_simulation(late, theta, growth):
    netlist = six_neuron(late, theta)
    found = timing_verdict(netlist)
    assert found["timing_verdict"] == ("converges" if growth < 1 else "diverges")
    assert found["growth_per_period"] == pytest.approx(growth, abs=1e-4)
    assert set(simulate(netlist).outcome) == {"settled" if growth < 1 else "diverged"}
    pattern, periods = netlist.patterns[0], 200 if growth < 0.95 else 1000
    assert simulated_growth(netlist, pattern[:3], periods, pattern) == pytest.approx(growth, 0.005)


@pytest.mark.parametrize("until", [None, "2us"])
def test_a_zero_start_does_not_pass_for_settled(until):
    result = simulate(six_neuron(4, initial=0), until=until)
    assert "settled" not in result.outcome
    assert until is None or result.rms_error.max() < 1e-3


def test_margins_are_the_edges_that_simulation_finds():
    found = timing_analysis(six_neuron(1))
    assert found["delay_margin_ps"] == 28_000
    for extra_ps, outcome in ((28_000, "settled"), (28_001, "diverged")):
        netlist = six_neuron(1).set({"layers.y.from.y.delay": f"{10_000 + extra_ps}ps"})
        assert set(simulate(netlist).outcome) == {outcome}
    # With d = 1, the common mode obeys z² − (1 − 0.4θ) z + 0.6θ = 0, whose roots leave at θ = 5/3.
    assert 5 / 3 / 1.006 < found["largest_safe_relaxation"] < 5 / 3
    assert timing_analysis(six_neuron(4))["delay_margin_ps"] is None


def test_xor_bears_any_delay_and_a_large_relaxation():
    found = timing_analysis(load(NETLISTS / "xor.toml"))
    assert found["delay_margin_ps"] == math.inf
    assert found["largest_safe_relaxation"] == pytest.approx(2 / (1 - 0.944642), rel=0.006)


def test_a_folded_network_has_no_loop():
    found = timing_analysis(load(NETLISTS / "digits.toml", {"layers.y.from.y": None}))
    assert (found["timing_verdict"], found["growth_per_period"]) == ("converges", 0)
    assert (found["delay_margin_ps"], found["largest_safe_relaxation"]) == (math.inf, None)


def test_it_is_about_the_weights_as_quantized():
    assert verdict_of(ring([[0.6, 0.39], [0.39, 0.6]])) == "converges"
    assert verdict_of(ring([[0.65, 0.32], [0.32, 0.65]], {"weight_format": "s4f2"})) == "unknown"
    assert verdict_of(ring([[0.59, 0.39], [0.39, 0.59]], {"weight_format": "s4f3"})) == "unknown"
    assert verdict_of(ring([[0.7, 0.39], [0.39, 0.4]], {"weight_format": "s4f2"})) == "diverges"
    wrapping = timing_verdict(six_neuron(0, state_format="s8", overflow="wrap"))
    assert "wraps" in wrapping["timing_grounds"]


@pytest.mark.parametrize(
    "keys",
    [
        {"latency": 25_000},
        {"phase": [0, 34_000]},
        {"period": [10_000, 2_500], "latency": 3_000},
        {"period": [10_000, 5_000], "analog": {"tau": 9_000, "gain_error": 0.1, "leakage": 0.1}},
        {"jitter": 400, "latency_jitter": 500, "phase": [0, 5_000]},
        {"trigger": "change", "latency": 10_000},
    ],
    ids=str,
)
def test_exact_growth_is_what_simulation_shows(keys):
    netlist = ring(SWAP, **keys)
    found = timing_verdict(netlist)
    assert found["timing_grounds"].startswith("exact")
    assert found["growth_per_period"] == pytest.approx(simulated_growth(netlist, None, 128), 0.02)


def test_jitter_that_can_change_what_is_read_is_not_called_exact():
    assert timing_verdict(six_neuron(3, jitter="0.99ns"))["timing_grounds"].startswith("exact")
    assert verdict_of(six_neuron(3, jitter="1ns")) == "likely_converges"


def test_simulation_finds_divergence_but_proves_no_convergence():
    assert verdict_of(six_neuron(8, period_spread=0.05)) == "diverges"
    found = timing_verdict(six_neuron(0, trigger="poisson"))
    assert found.timing_verdict == "likely_converges"
    assert "no proof" in found.timing_grounds


@pytest.mark.parametrize("gain", [-0.5, 0.99, 1.02])
def test_measured_growth_has_the_true_one_in_its_interval(gain):
    """A Poisson neuron that reads itself fresh multiplies its error by the gain once a period."""
    netlist = ring([[gain]], trigger="poisson", latency=1)
    twin = small_signal_circuit(netlist.circuit)
    found = measure_growth(twin, np.zeros(1, bool), Budget(1e9), 1)
    low, high = np.log(found.interval) / math.log(abs(gain))
    assert min(low, high) < 1 < max(low, high) < 1.3
    assert found.has_decayed == (gain < 1) == (found.transient_gain == 1)


def drifting(slip_ps):
    """It is stable while the neurons fire apart, and grows by 1.06 a period while they fire within
    a latency of each other. They do so for 2 × 1,000 / slip periods on end.
    """
    weights = np.eye(2) - 1.3 * np.array([[1, 0.585], [0.585, 1]])
    return ring(weights, period=[50_000, 50_000 + slip_ps], phase=[0, 25_000])


@pytest.mark.parametrize(
    ("slip_ps", "expected"), [(40, "likely_converges"), (12, "unknown"), (2, "diverges")]
)
def test_near_equal_clocks_are_judged_by_their_worst_alignment(slip_ps, expected):
    netlist = drifting(slip_ps)
    found = timing_verdict(netlist)
    assert (found.timing_verdict, found.growth_per_period < 0.9) == (expected, True)
    gain = min(1.0605 ** (2000 / slip_ps), 1e12)
    assert gain / 10 < min(found.transient_gain, 1e12) < gain * 10


def test_a_hidden_layer_that_answers_within_the_period_is_judged_exactly():
    hidden = {"kind": "hidden", "size": 2, "latency": 3000, "from": {"y": {"weights": SWAP}}}
    keys = {"layers.h": hidden, "layers.y.from.h.weights": np.eye(2), "layers.y.from.y": None}
    netlist = ring(SWAP).set(keys)
    found = timing_verdict(netlist)
    assert (found.timing_verdict, found.growth_per_period) == (
        "converges",
        pytest.approx(0.75**0.5),
    )
    late = timing_verdict(netlist.set({"layers.h.latency": 9500}))
    assert late.timing_verdict == "likely_converges"
    assert late.growth_interval[0] < 0.75**0.25 < late.growth_interval[1]


def test_momentum_is_measured_where_it_cannot_be_solved():
    """On the rare edges that jitter swaps, it is no longer z² − (0.9 + β) z + β = 0."""
    exact = timing_verdict(six_neuron(0, momentum=0.3))
    found = timing_verdict(six_neuron(0, momentum=0.3, jitter="1.05ns"))
    assert exact.growth_per_period == pytest.approx(np.abs(np.roots([1, -1.2, 0.3])).max())
    assert found.timing_verdict == "likely_converges"
    assert found.growth_interval[0] < exact.growth_per_period < found.growth_interval[1]


def test_words_that_can_tear_are_never_proved_safe():
    keys = {"state_format": "s12f9", "period": [10_000, 10_700]}
    weak = [[0.2, 0.5], [0.5, 0.2]]
    assert verdict_of(ring(weak, {"crossing": "handshake"}, **keys)) == "converges"
    assert verdict_of(ring(weak, {"crossing": "raw"}, **keys)) == "likely_converges"
    apart = keys | {"period": 10_000, "phase": [0, 5000]}
    assert verdict_of(ring(weak, {"crossing": "raw"}, **apart)) == "converges"


def test_advice_offers_the_relaxation_that_gives_a_proof():
    netlist = six_neuron(2, period_spread=0.2)
    report = analyze(netlist)
    theta = report.largest_safe_relaxation
    assert report.timing_verdict == "likely_converges"
    assert verdict_of(netlist.set({"layers.y.relaxation": theta})) == "converges"
    slower = math.log(0.9) / math.log(1 - 0.1 * theta)
    assert f"relaxation = {theta:g} it is proved" in report.advice[2]
    assert f"{slower:.2g} times" in report.advice[2]


def test_sufficient_conditions():
    free = timing_verdict(six_neuron(0, period_spread=0.2))
    assert (free["timing_verdict"], "energy" in free["timing_grounds"]) == ("converges", True)
    boxed = timing_verdict(six_neuron(0, box=[-1, 2]))
    assert (boxed["timing_verdict"], "norm" in boxed["timing_grounds"]) == ("converges", True)
    assert verdict_of(six_neuron(3, box=[-1, 2])) == "likely_converges"
    assert verdict_of(ring([[3.9]], function="sigmoid", trigger="poisson")) == "converges"
    assert verdict_of(ring([[4.1]], function="sigmoid")) == "likely_converges"
    assert verdict_of(ring([[-4]], function="tanh")) == "unknown"
    assert verdict_of(ring([[-0.1]], function="sign")) == "unknown"
    assert verdict_of(ring([[0.9]], analog={"read_noise": 0.05})) == "converges"
    assert verdict_of(ring([[0.9]], analog={"read_noise": 3})) == "unknown"


def test_a_homogeneous_network_is_judged_for_each_set_of_clamps():
    patterns = six_neuron(0).patterns
    link = {"weights": "projection", "delay": "40ns", "self_delay": 0}
    layer = {"kind": "floating", "size": 6, "from": {"y": link}}
    netlist = Netlist({"library": {"patterns": patterns}, "layers": {"y": layer}})
    assert "give a stimulus" in timing_verdict(netlist)["timing_grounds"]
    one_free, three_free = (np.where(np.arange(6) < n, patterns[0], np.nan) for n in (5, 3))
    assert verdict_of(netlist, [one_free]) == "converges"
    found = timing_verdict(netlist, [one_free, three_free])
    assert found["growth_per_period"] == pytest.approx(1.0113, abs=1e-4)
    assert "row 1" in found["timing_grounds"]
    assert verdict_of(netlist, {0: three_free, "1us": one_free}) == "converges"


def random_circuit(seed):
    """A function of the loop's gain, and a stimulus. Every kind of timing and PE turns up."""
    random = np.random.default_rng(seed)

    def some(*choices):
        return choices[random.integers(len(choices))]

    sizes = {"a": int(random.integers(1, 4)), "b": int(random.integers(1, 4))}
    size = sum(sizes.values())
    weights = random.normal(size=(size, size))
    weights += some(1, 1, 0.999, 0) * weights.T + some(0, 2, 4) * np.eye(size)
    weights /= np.abs(np.linalg.eigvals(weights)).max()

    def clock():
        return some(
            {},
            {"skew": 10_000},
            {"skew": 10_000, "jitter": some(100, 3_000), "latency_jitter": some(0, 2_000)},
            {"period": some(2_500, 5_000, 20_000)},
            {"period_spread": some(0.01, 0.3)},
            {"trigger": "poisson"},
            {"trigger": "change", "latency": some(10_000, 7_000)},
        )

    def pe():
        node = {"tau": some(0, 5_000), "gain_error": some(0, 0.05)}
        return some(
            *[{}] * 4,
            {"box": [-0.3, 0.5], "box_relaxation": some(1, 1, 1.8)},
            {"function": some("tanh", "relu", "sin_half_pi")},
            {"clamp_relaxation": some(0.5, 1.9)},
            {"analog": node},
            {"analog": node | some({"rails": [-0.3, 0.5]}, {"slew_per_ns": 0.01})},
        )

    shared = {"latency": some(500, 2_000, 14_000)} | clock() | pe()
    keys = {"a": shared, "b": some(shared, shared, clock() | pe())}
    link = {"delay": some(0, 0, 10_000, {"uniform": [0, some(4_000, 40_000)]})}
    link |= some({}, {"self_delay": 0}, {"self_delay": 0, "delay_jitter": 2_000})
    spans = {"a": slice(sizes["a"]), "b": slice(sizes["a"], size)}
    initial = random.uniform(-1, 1, size)

    def at(gain):
        layers = {
            name: keys[name]
            | {"kind": "floating", "size": sizes[name], "initial": initial[rows]}
            | {"from": {s: link | {"weights": gain * weights[rows, c]} for s, c in spans.items()}}
            for name, rows in spans.items()
        }
        return Netlist({"time_unit": "ps", "seed": seed, "layers": layers})

    return at, np.where(random.random(size) < 0.15, 0.0, np.nan)


def largest_errors(netlist, stimulus):
    """Over the second quarter of a long run, and over the last. The steady state is 0."""
    times_ps = np.linspace(0, 4000 * PERIOD_PS, 4 * 97).astype(int)
    states = simulate(netlist, stimulus, until=f"{times_ps[-1]}ps").sample(times_ps)
    return np.abs(np.nan_to_num(states, nan=np.inf)).reshape(4, -1).max(axis=1)[1::2]


def check_at_the_edge(seed):
    """Find about the highest gain that is said to converge, and simulate it. Return the grounds."""
    at, stimulus = random_circuit(seed)
    low, high, grounds = 0.0, 2.0, None
    for _ in range(6):
        gain = (low + high) / 2 * 0.99
        found = timing_verdict(at(gain), stimulus)
        if found["timing_verdict"] == "converges":
            low, grounds = gain, found["timing_grounds"]
        else:
            high = gain
    early, late = largest_errors(at(low), stimulus)
    assert late < max(0.999 * early, 1e-9), (seed, low, grounds)
    return grounds


def test_no_long_simulation_refutes_converges(monkeypatch):
    monkeypatch.setattr(verdict, "VERDICT_WORK", 1e7)
    grounds = Counter(check_at_the_edge(seed).split()[0] for seed in range(100))
    assert min(grounds[word] for word in ("exact", "so", "all", "writes")) >= 2, grounds


def test_the_descent_condition_never_passes_what_the_exact_test_fails():
    random, passed = np.random.default_rng(0), 0
    for _ in range(150):
        weights = random.normal(size=(3, 3))
        weights += random.choice([1, 1, 0.99, 0]) * weights.T + random.choice([0, 3]) * np.eye(3)
        weights /= np.abs(np.linalg.eigvals(weights)).max()
        # These delays are the worst for an error that changes sign at each edge.
        delay_ps = (weights > 0) * random.choice([0, 1, 1, 3]) * PERIOD_PS
        link = {"delay": delay_ps} | ({"self_delay": 0} if random.random() < 0.7 else {})
        skew_ps, tau_ps = random.choice([0, 0, PERIOD_PS], 2).tolist()
        keys = {"skew": skew_ps, "analog": {"tau": tau_ps}}
        (part,) = parts_of(ring(weights, link, **keys).circuit, np.zeros(3, bool), 0, Budget(1e9))
        for gain in np.linspace(1.5, 0.3, 13):
            loop = replace(part.loop, weights=gain * part.loop.weights)
            if descent_slack(loop, Budget(1e9)):
                assert round_of(loop, Budget(1e9)).growth(Budget(1e9)) < 1
                passed += 1
                break
    assert passed > 100


@pytest.mark.parametrize("seed", range(4))
def test_iterated_growth_is_the_companion_matrix_s(seed):
    random, size, most = np.random.default_rng(seed), 40, 9
    weights = random.normal(0, (0.9 + 0.1 * seed) / math.sqrt(size), (size, size))
    late = random.integers(most, size=(size, size))
    companion = np.eye(size * most, k=-size)
    companion[:size] = np.hstack([weights * (late == k) for k in range(most)])
    found = timing_verdict(ring(weights, {"delay": late * PERIOD_PS}))["growth_per_period"]
    assert found == pytest.approx(np.abs(np.linalg.eigvals(companion)).max(), rel=1e-6)


def test_work_that_is_not_done_is_said_so(monkeypatch):
    monkeypatch.setattr(verdict, "_MARGIN_WORK", 0)
    found = timing_analysis(six_neuron(0))
    assert found["delay_margin_ps"] is None
    assert all("not computed" in found[f"{key}_grounds"] for key in ("delay_margin", "relaxation"))
    monkeypatch.setattr(verdict, "VERDICT_WORK", 0)
    assert verdict_of(six_neuron(0)) == "unknown"


@pytest.mark.parametrize(
    ("make", "how"),
    [
        (lambda: six_neuron(4, initial=0), "own timing"),
        (lambda: six_neuron(0, trigger="poisson"), "delay of 4"),
        (lambda: load(NETLISTS / "digits.toml"), "positive weight"),
        (lambda: ring([[0.6, 0.6], [-0.6, 0.6]], analog={"tau": "1ns"}), "one clock"),
    ],
)
def test_a_failure_replays(make, how, tmp_path):
    netlist = make()
    written = write_failure(netlist, tmp_path)
    assert how in written["failure_grounds"]
    broken = load(written["failure_netlist"])
    assert list(simulate(broken, written["failure_stimulus"]).outcome) == ["diverged"]
    assert (broken.circuit.weight_matrix() != netlist.circuit.weight_matrix()).nnz == 0
    with pytest.raises(InputError, match="overwrite"):
        write_failure(broken, tmp_path)


def test_nothing_is_written_for_a_network_that_no_delay_breaks(tmp_path):
    assert write_failure(load(NETLISTS / "xor.toml"), tmp_path)["failure_netlist"] is None
    assert not list(tmp_path.iterdir())
