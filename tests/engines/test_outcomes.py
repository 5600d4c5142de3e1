"""Outcomes, settling times and stimuli in time, against closed forms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import apnn_hw
from apnn_hw.engines import effort
from tests.conftest import NETLISTS

FIXED = {"defaults.state_format": "s12f6", "defaults.weight_format": "s16f12"}


def loop(gain, drive=1.0, overrides=(), **keys):
    """y ← drive × x + gain × y, every 10 ns."""
    links = {"x": {"weights": [[drive]]}, "y": {"weights": [[gain]]}}
    layers = {
        "x": {"kind": "input", "size": 1},
        "y": {"kind": "floating", "size": 1, "from": links, **keys},
    }
    return apnn_hw.Netlist({"layers": layers}, overrides)


def run(netlist, x=1.0, **options):
    return apnn_hw.simulate(netlist, [[x]], **options)


@pytest.mark.parametrize(
    ("netlist", "x", "outcome"),
    [
        (loop(0.5), 1, "settled"),
        (loop(0.5), 1e-30, "settled"),
        (loop(0.5, initial=1), 0, "settled"),
        (loop(0.5, overrides=FIXED), 1, "settled"),
        (loop(1.0, initial=1), 0, "settled"),
        (loop(-1.0), 1, "limit_cycle"),
        (loop(-1.0, overrides=FIXED), 1, "limit_cycle"),
        (loop(-0.95, overrides=FIXED, initial=3), 0, "limit_cycle"),
        (loop(1.1), 1, "diverged"),
        (loop(1.1), 0, "diverged"),
        (loop(1.1, overrides={"layers.y.from.y.delay": "12ns"}, latency="15ns"), 1, "diverged"),
        (loop(-30), 1, "diverged"),
        (loop(1.1, box=[-2, 2]), 1, "diverged"),
        (loop(1.1, overrides=FIXED), 1, "diverged"),
        (loop(-1.5, overrides=FIXED), 1, "diverged"),
        (loop(0.99, overrides=FIXED), 1, "settled"),
        (loop(2.0, function="tanh"), 0.1, "settled"),
        (loop(2.0, function="tanh"), 0, "diverged"),
        (loop(2.0, function="sign"), 0.1, "settled"),
        (loop(0.5, analog={"read_noise": 0.01}), 1, "settled"),
        (loop(1.1, analog={"read_noise": 0.01}), 1, "diverged"),
    ],
)
def test_outcome(netlist, x, outcome, engine):
    assert run(netlist, x, engine=engine).outcome[0] == outcome


@pytest.mark.parametrize("shortfall", [1e-7, 1e-9, 1e-12, 0])
def test_a_small_step_is_not_taken_for_settling(shortfall, monkeypatch):
    monkeypatch.setattr(effort, "_MOST_CYCLES", 2**15)
    netlist = loop(1 - shortfall, drive=shortfall or 1e-12)
    assert run(netlist).outcome[0] == run(netlist, until="1us").outcome[0] == "timeout"


def test_a_slow_loop_is_followed_to_its_end():
    result = run(loop(0.9999, drive=0.0001))
    assert result.outcome[0] == "settled"
    assert result.state["y"][0, 0] == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("noise", [{}, {"read_noise": 1e-4}])
def test_a_slew_limited_node_is_followed_to_its_end(noise):
    result = run(loop(0.5, analog={"slew_per_ns": 1e-5, **noise}))
    assert result.outcome[0] == "settled"
    assert result.state["y"][0, 0] == pytest.approx(2, abs=0.01)


def test_until_decides_exactly_when_it_can(engine):
    folded = loop(0, overrides=FIXED)
    outcomes = [run(folded, until=t, engine=engine).outcome[0] for t in ("10.999ns", "11ns")]
    assert outcomes == ["timeout", "settled"]
    late = folded.set({"layers.y.from.x.delay": "1us"})
    assert run(late, until="900ns", engine=engine).outcome[0] == "timeout"
    assert run(late.set({"layers.y.phase": "50us"}), engine=engine).last_change_ps[0] == 50_011_000


def test_a_circuit_at_rest_costs_nothing_more():
    result = apnn_hw.simulate(apnn_hw.load(NETLISTS / "digits.toml"), until="1s")
    summary = apnn_hw.summarize(result)
    assert summary["outcome"] == "settled"
    assert summary["mean_firings"] < 32 * 1000


def test_a_limit_cycle_has_its_period_and_amplitude(engine):
    """y ← x − y three edges late holds each of 0 and 1 for three edges."""
    netlist = loop(-1, overrides=FIXED | {"layers.y.from.y.delay": "20ns"})
    for result in (run(netlist, engine=engine), run(netlist, until="1us", engine=engine)):
        assert (result.cycle_period_ps[0], result.cycle_amplitude[0]) == (60_000, 0.5)


def test_a_self_timed_ring_oscillates(engine):
    result = run(loop(-1, overrides=FIXED, trigger="change", latency="1.3ns"), engine=engine)
    assert (result.outcome[0], result.cycle_period_ps[0]) == ("limit_cycle", 2600)


def test_settling_time_is_the_last_entry_into_the_band(engine):
    result = run(loop(-0.9, drive=1.9).set({"settling_band": 0.05}), engine=engine)
    assert result.settling_time_ps[0] == math.ceil(math.log(0.05, 0.9)) * 10_000 + 1000


def test_each_change_of_the_stimulus_has_a_settling_time(engine):
    netlist = loop(0.5, drive=0.5).set({"settling_band": 0.01})
    frames = {0: [[1, np.nan]], "1us": [[1, 3]], "2us": [[1, np.nan]]}
    result = apnn_hw.simulate(netlist, frames, engine=engine)
    assert_allclose(result.frame_states[0, :, 1], [1, 3, 1], atol=1e-8)
    # The edge at 2 us is the first after the switch opens, and 2 × 0.5⁸ is the first within 0.01.
    assert result.settling_times_ps[0].tolist() == [71_000, 0, 71_000]


def test_an_attached_process_drives_and_watches(engine):
    seen = []

    def hold_at_the_first_crossing(bench):
        while bench.value("y[0]") < 1.7:
            yield bench.changed("y[0]")
        seen.append((bench.run, bench.env.now, bench.value("y[0]")))
        bench.close("y[0]", -1)
        yield bench.wait("45ns")
        bench.open("y[0]")

    result = run(loop(0.5), until="95ns", attach=hold_at_the_first_crossing, engine=engine)
    trace = result.trace("y")
    assert seen == [(0, 31_000, 1.75)]
    assert_array_equal(trace.time_ps, [11_000, 21_000, 31_000, 31_001, 81_000, 91_000])
    assert_array_equal(trace.value, [1, 1.5, 1.75, -1, 0.5, 1.25])


@pytest.mark.parametrize("key", ["from.y.delay", "latency", "phase"])
def test_a_time_of_billions_of_periods_is_not_waited_for(key):
    slow = {"kind": "floating", "size": 1, "from": {"y": {"weights": [[1]]}}}
    netlist = loop(0.5, overrides=FIXED).set({"layers.z": slow, f"layers.z.{key}": "900s"})
    result = run(netlist, until="100ns")
    assert (result.outcome[0], result.state["z"][0, 0]) == ("timeout", 0)


NOISE = {"read_noise": 1e-4}


@pytest.mark.parametrize(
    "netlist",
    [
        loop(0.5, overrides={"layers.y.from.x.delay": "5us"}, analog=NOISE),
        loop(-2, drive=0, function="sign", analog=NOISE),
        loop(1, drive=0.004, analog=NOISE),
        loop(1, drive=0.004, overrides=FIXED, rounding="stochastic"),
    ],
    ids=["late input", "oscillator", "integrator", "stochastic integrator"],
)
def test_noise_does_not_hide_that_a_run_is_unsettled(netlist):
    is_bounded = not netlist.circuit["y"].activations.is_identity[0]
    assert run(netlist, until="3us").outcome[0] == ("dithering" if is_bounded else "timeout")


@pytest.mark.parametrize(
    "keys",
    [
        {"accumulator_format": "s8f4"},
        {"function": "relu", "table_format": "s8f4"},
        {"function": "relu", "table_format": "s8f4", "state_format": "float"},
    ],
)
def test_a_loop_pinned_inside_its_pe_has_diverged(keys):
    assert run(loop(2, overrides=FIXED, **keys)).outcome[0] == "diverged"


def test_resting_at_the_end_of_a_range_is_not_being_pinned():
    assert run(loop(2, overrides=FIXED, state_format="u8f4"), 0).outcome[0] == "settled"


def test_a_fixed_point_integrator_is_followed_to_its_rail():
    result = run(loop(1, drive=1 / 64, overrides=FIXED))
    assert (result.outcome[0], result.last_change_ps[0]) == ("settled", 2047 * 10_000 + 1000)


def test_a_run_that_overflows_the_ideal_network_spoils_no_other():
    errors = apnn_hw.simulate(apnn_hw.load(NETLISTS / "xor.toml"), [[0.3, 0], [500, 500]]).rms_error
    assert errors[0] < 0.01 and np.isnan(errors[1])


STEP = {0: [[-1]], "5us": [[1]]}


@pytest.mark.parametrize("formats", [{}, FIXED], ids=["float", "fixed"])
@pytest.mark.parametrize("noise", [{}, NOISE], ids=["quiet", "noisy"])
@pytest.mark.parametrize(
    "flat",
    [{"function": "sign"}, {"function": "relu", "table_format": "s12f8"}, {"box": [0.5, 1]}],
    ids=["sign", "relu", "box"],
)
def test_a_flat_activation_does_not_hide_a_slewing_node(flat, noise, formats):
    netlist = loop(0, overrides=formats, analog={"slew_per_ns": 0.001, **noise}, **flat)
    result = apnn_hw.simulate(netlist, STEP)
    assert result.outcome[0] == "settled"
    assert result.states[0, 1] == pytest.approx(1, abs=0.005)
    assert apnn_hw.simulate(netlist, STEP, until="5.5us").outcome[0] == "timeout"


def test_firings_are_counted_for_as_long_as_a_node_moves(engine):
    """The node crosses 0 after 1 us, and arrives after 2 us."""
    netlist = loop(0, overrides=FIXED, analog={"slew_per_ns": 0.001}, function="sign")
    result = apnn_hw.simulate(netlist, STEP, engine=engine)
    assert result.last_change_ps[0] == pytest.approx(6e6, abs=11_000)
    assert result.end_ps[0] == pytest.approx(7e6, abs=11_000)
    assert result.activity().firings[0, 1] == result.end_ps[0] // 10_000


@pytest.mark.parametrize("node", [{"tau": "30us"}, {"slew_per_ns": 2e-5}])
@pytest.mark.parametrize("noise", [{}, NOISE], ids=["quiet", "noisy"])
def test_a_slow_node_before_a_fast_loop_is_waited_for(node, noise):
    hidden = {"kind": "hidden", "size": 1, "function": "sign", "initial": -1, "latency": "10ns"}
    hidden |= {"analog": node, "from": {"x": {"weights": [[1]]}}}
    y = {"kind": "floating", "size": 1, "from": {"h": {"weights": [[1]]}}, "analog": noise}
    layers = {"x": {"kind": "input", "size": 1}, "h": hidden, "y": y}
    result = run(apnn_hw.Netlist({"layers": layers}))
    assert (result.outcome[0], result.states[0, 2].round(2)) == ("settled", 1)


def test_a_node_that_rests_against_its_rail_has_arrived():
    result = run(loop(0.5, analog={"rails": [-1, 1.5], "tau": "20ns"}, clamp_relaxation=1), 5)
    assert (result.outcome[0], result.states[0, 1]) == ("settled", 1.5)


def test_a_cycle_is_not_claimed_while_a_node_creeps():
    creeping = {"kind": "floating", "size": 1, "function": "sign", "initial": -1}
    creeping |= {"analog": {"slew_per_ns": 1e-4}, "from": {"x": {"weights": [[1]]}}}
    netlist = loop(-1, overrides=FIXED).set({"layers.z": creeping})
    assert [run(netlist, until=t).outcome[0] for t in ("5us", "50us")] == ["timeout", "limit_cycle"]


def test_a_value_that_is_about_to_cross_a_step_has_not_settled():
    """y is 1 − 2⁻ⁿ, until round-off makes it 1 at the 54th edge."""
    step = {"kind": "hidden", "size": 1, "function": "sign", "bias": -1}
    netlist = loop(0.5, drive=0.5).set({"layers.h": step | {"from": {"y": {"weights": [[1]]}}}})
    assert run(netlist, until="450ns").outcome[0] == "timeout"
    assert run(netlist).states.tolist() == [[1, 1, 1]]


def test_a_table_has_a_slope():
    formats = {"state_format": "s16f14", "table_format": "s16f14", "rounding": "stochastic"}
    result = run(loop(0.9999, drive=0.0001, function="relu", **formats))
    assert result.outcome[0] == "settled"
    assert result.states[0, 1] == pytest.approx(1, abs=0.02)


def test_noise_does_not_hide_a_slow_loop_that_a_box_has_left():
    """Together the neurons are fast. With the second held by the box, the first is slow."""
    links = {"x": {"weights": [[1e-4 * 0.8], [-9]]}, "y": {"weights": [[0.9999, -0.5], [1, 0]]}}
    y = {"kind": "floating", "size": 2, "box": [0, 1], "analog": {"read_noise": 1e-6}}
    layers = {"x": {"kind": "input", "size": 1}, "y": y | {"from": links}}
    assert run(apnn_hw.Netlist({"layers": layers}), until="1us").outcome[0] == "timeout"


def test_a_slew_limit_that_never_bites_does_not_prolong_a_run():
    digits = apnn_hw.load(NETLISTS / "digits.toml", {"layers.y.analog": {}})
    plain, limited = (
        apnn_hw.simulate(netlist)
        for netlist in (digits, digits.set({"layers.y.analog.slew_per_ns": 1}))
    )
    assert_array_equal(limited.outcome, plain.outcome)
    assert limited.activity().firings.sum() < 1.01 * plain.activity().firings.sum()


def test_a_noisy_word_that_wraps_for_ever_has_not_settled():
    """Its steady state of 40 is past the range, so it saturates or else never stops."""
    keys = {"overrides": FIXED, "rounding": "stochastic", "drive": 4}
    assert run(loop(0.9, overflow="saturate", **keys)).outcome[0] == "settled"
    assert run(loop(0.9, overflow="wrap", **keys), until="20us").outcome[0] == "dithering"
    assert run(loop(0.9, overflow="wrap", **keys), 0.1).outcome[0] == "settled"


@pytest.mark.parametrize(("keys", "share"), [({}, 1e-9), ({"analog": NOISE}, 1e-3)])
@pytest.mark.parametrize("x", [1, 1e6])
def test_a_run_settles_when_its_last_quarter_is_within_the_tolerance(keys, share, x):
    """Over the last quarter of n edges, y ← 0.1 x + 0.9 y moves by 0.9^(0.75 n) − 0.9ⁿ."""
    edges = math.log(share, 0.9) / 0.75
    outcomes = [
        run(loop(0.9, drive=0.1, **keys), x, until=f"{round(10 * edges * factor)}ns").outcome[0]
        for factor in (0.93, 1.05)
    ]
    assert outcomes == ["timeout", "settled"]


def test_a_run_that_starts_at_its_end_waits_until_the_loop_is_shown_to_forget():
    """Errors take 1,375 edges to shrink a million times, and half of that must pass."""
    netlist = loop(0.99, drive=0.01, initial=1 + 1e-10)
    assert [run(netlist, until=t).outcome[0] for t in ("5us", "8us")] == ["timeout", "settled"]


def test_a_run_that_is_left_to_decay_to_zero_settles():
    assert apnn_hw.simulate(loop(0.9), {0: [[1]], "1us": [[0]]}).outcome[0] == "settled"


def test_nothing_is_decided_before_the_last_frame():
    for netlist in (loop(0.5), loop(0.5, overrides=FIXED), loop(1.1)):
        assert apnn_hw.simulate(netlist, STEP, until="4us").outcome[0] == "timeout"


def test_a_diverging_run_is_followed_until_that_shows_and_no_further():
    result = run(loop(1.05, drive=0.05))
    assert 1e3 < result.states[0, 1] < 1e6
    assert run(loop(1.05, box=[-2, 2], analog=NOISE)).end_ps[0] == 4096 * 10_000


def test_a_run_that_outgrows_its_probe_has_diverged(monkeypatch):
    """It passes a million after 46,000 edges."""
    monkeypatch.setattr(effort, "_PROBE_WORK", 1e6)
    outcomes = [run(loop(1.0001), until=t).outcome[0] for t in ("400us", "500us")]
    assert outcomes == ["timeout", "diverged"]


def test_a_curved_loop_may_pass_through_instability():
    assert run(loop(1.05, drive=1e-6, function="tanh"), until="500ns").outcome[0] == "timeout"
    assert run(loop(2, function="relu"), until="500ns").outcome[0] == "diverged"


def test_a_curve_can_keep_a_stable_loop_cycling():
    result = run(loop(-3, drive=0, function="tanh", initial=0.5))
    assert (result.outcome[0], result.cycle_period_ps[0]) == ("limit_cycle", 20_000)
    assert result.cycle_amplitude[0] == pytest.approx(0.994902, abs=1e-6)


def test_a_cycle_must_fit_twice_with_all_clocks():
    """The trace repeats after 20 ns, but the clocks only after 220 ns."""
    idle = {"kind": "floating", "size": 1, "period": "11ns"}
    netlist = loop(-1, overrides=FIXED).set({"layers.z": idle})
    assert [run(netlist, until=t).outcome[0] for t in ("850ns", "1us")] == [
        "timeout",
        "limit_cycle",
    ]


def test_each_run_has_its_own_cycle():
    rows = np.arange(20)[:, None] % 3
    result = apnn_hw.simulate(loop(-1, overrides=FIXED), rows)
    assert_array_equal(result.cycle_amplitude, rows[:, 0] / 2)
    assert_array_equal(result.cycle_period_ps, 20_000 * (rows[:, 0] > 0))


def test_a_counter_that_has_not_come_round_is_no_cycle():
    netlist = loop(1, drive=1 / 64, overrides=FIXED, overflow="wrap")
    assert run(netlist, until="100us").outcome[0] == "timeout"
    assert run(netlist, until="200us").cycle_period_ps[0] == 4096 * 10_000


def test_a_run_in_its_band_dithers_and_one_that_is_cut_short_times_out():
    """Rounding keeps y ← −0.9 y swinging between ±4 LSB, and jitter keeps that from repeating."""
    netlist = loop(-0.9, overrides=FIXED, initial=3, jitter="1ns", rounding="half_zero")
    netlist = netlist.set({"layers.y.from.y.weights": [[-0.9 + 1 / 4096]]})
    for until in (None, "4us"):
        result = run(netlist, 0, until=until)
        assert (result.outcome[0], result.cycle_period_ps[0]) == ("dithering", 0)
        assert result.cycle_amplitude[0] == 4 / 64
    assert run(netlist, 0).end_ps[0] > 10 * 1e6
    assert run(netlist, 0, until="2us").outcome[0] == "timeout"
    assert apnn_hw.summarize(result)["runs_dithering"] == 1


def test_a_run_that_drifts_does_not_dither():
    """The box holds the second neuron, and the first then counts up for a long time."""
    links = {"x": {"weights": [[1e-4], [-9]]}, "y": {"weights": [[1, -0.5], [1, 0]]}}
    y = {"kind": "floating", "size": 2, "box": [0, 1], "from": links}
    netlist = apnn_hw.Netlist({"layers": {"x": {"kind": "input", "size": 1}, "y": y}})
    assert run(netlist, until="20us").outcome[0] == "timeout"


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
def test_max_steps_stops_a_recall_but_not_the_ideal_network(engine):
    stopped = loop(0.5, overrides={"max_steps": 3})
    result = run(stopped, engine=engine)
    assert result.state["y"] == 1 + 0.5 + 0.25 and result.rms_error == pytest.approx(0.25)
    assert run(stopped, until="45ns", engine=engine).state["y"] == 1.875
    later = apnn_hw.simulate(stopped, {0: [[0.0]], "105ns": [[1.0]]}, engine=engine)
    assert later.state["y"] == 1.75
