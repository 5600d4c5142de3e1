"""Yield across chips, the error budget, and their figures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import apnn_hw
from apnn_hw.studies.chips.effects import effects_of, with_effects
from apnn_hw.studies.chips.lots import yield_interval
from tests.analog_nets import one_step, workload
from tests.conftest import NETLISTS

DIGITS = NETLISTS / "analog_digits.toml"


def lot_of(netlist, stimuli=None, **options):
    return apnn_hw.chip_yield(netlist, stimuli, workers=1, **options)


def homogeneous(**analog):
    patterns = np.random.default_rng(0).uniform(-1, 1, (3, 12))
    y = {"kind": "floating", "size": 12, "from": {"y": {"weights": "projection"}}, "analog": analog}
    stimuli = np.where(np.arange(12) % 3 == np.arange(3)[:, None], np.nan, patterns)
    return apnn_hw.Netlist({"library": {"patterns": patterns}, "layers": {"y": y}}), stimuli


def test_yield_is_the_share_that_the_normal_distribution_gives():
    lot = lot_of(one_step(1, mismatch=0.02), [1], chips=600, max_error=0.02, confidence=0.999)
    assert lot.interval[0] < 2 * stats.norm.cdf(1) - 1 < lot.interval[1] < lot.interval[0] + 0.13
    assert lot.quantile(0.5) == pytest.approx(0.02 * stats.norm.ppf(0.75), rel=0.15)


@pytest.mark.parametrize(("passed", "chips"), [(0, 5), (3, 10), (997, 1000), (1, 1)])
def test_the_interval_is_scipys_exact_one(passed, chips):
    expected = stats.binomtest(passed, chips).proportion_ci(0.9, method="exact")
    assert yield_interval(passed, chips, 0.9) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("overrides", "until"),
    [
        ({}, None),
        ({}, "100ns"),
        ({"layers.y.state_format": "s12f6"}, None),
        ({"layers.y.state_format": "s12f6", "layers.y.from.y.delay": "15ns"}, "100ns"),
        ({"layers.y.trigger": "change"}, None),
    ],
    ids=["solved", "cut short", "converted", "probed", "self-timed"],
)
def test_unstable_chips_are_those_whose_loop_gain_passes_one(overrides, until):
    netlist = workload("xor", overrides, mismatch=0.1)
    lot = lot_of(netlist, chips=20, until=until)
    gains = [netlist.set({"chip": c}).circuit["y"].block("y").weights[0] for c in range(20)]
    assert_array_equal(lot.unstable, np.abs(gains) > 1)
    assert 0 < lot.unstable.sum() < 20
    assert not lot.passed[lot.unstable].any()


CASES = {
    "hidden": lambda: (workload("xor", {"layers.h.analog.offset": 0.01}, mismatch=0.01), None),
    "node": lambda: (
        workload("digits", tau="20ns", leakage=0.01, gain_error=0.01, offset=0.01),
        None,
    ),
    "folded": lambda: (workload("digits", {"layers.y.from.y": None}, mismatch=0.01), None),
    "homogeneous": lambda: homogeneous(mismatch=0.05),
    "unseen": lambda: (workload("digits", mismatch=0.01), {0: np.ones(32), "1us": np.eye(32)[:4]}),
    "noisy": lambda: (workload("xor", preset="pcm", rails=[-2, 2]), None),
    "clocks": lambda: (workload("digits", {"layers.y.period_spread": 0.2}), None),
}


@pytest.mark.parametrize("case", CASES)
def test_any_chip_replays_by_its_number(case):
    netlist, stimuli = CASES[case]()
    lot = lot_of(netlist.set({"chip": 100}), stimuli, chips=3)
    assert_array_equal(lot.chip, [100, 101, 102])
    for chip, error in zip(lot.chip, lot.rms_error, strict=True):
        replay = apnn_hw.summarize(apnn_hw.simulate(netlist.set({"chip": chip}), stimuli))
        expected = np.inf if replay["outcome"] == "diverged" else replay["rms_error"]
        assert error == pytest.approx(expected, abs=1e-7)


def test_chips_differ_by_their_clocks_alone():
    netlist = workload("xor", {"layers.y.period_spread": 0.5})
    assert len(set(lot_of(netlist, chips=5, until="300ns").rms_error)) > 1


def test_a_slow_node_steadies_a_loop_that_overshoots():
    overshooting = {"layers.y.relaxation": 40}
    assert lot_of(workload("xor", overshooting), chips=1).unstable.all()
    assert lot_of(workload("xor", overshooting, tau="50ns"), chips=1).passed.all()


def test_workers_do_not_change_the_lot():
    netlist = workload("xor", mismatch=0.01, read_noise=0.001)
    one, two = (apnn_hw.chip_yield(netlist, chips=8, workers=n).rms_error for n in (1, 2))
    assert_allclose(one, two, rtol=1e-12)


def test_the_budget_gives_each_effect_what_it_does_alone():
    netlist = one_step(0.3, leakage=0.25, link={"weight_format": "s4f2"}, rails=[-9, 9])
    rows = {row["effect"]: row for row in apnn_hw.error_budget(netlist, [1], chips=3, workers=1)}
    errors = {"none": 0, "leakage": 0.06, "rails": 0, "levels": 0.05, "all": 0.1}
    assert {effect: row["rms_error"] for effect, row in rows.items()} == pytest.approx(errors)
    assert rows["leakage"]["share"] == pytest.approx(36 / 61)


def test_halving_the_error_is_worth_about_a_bit():
    coarse, fine = (
        apnn_hw.error_budget(workload("digits", mismatch=m), chips=5, workers=1)[-1]
        for m in (1e-3, 1e-3 / 16)
    )
    assert fine["equivalent_bits"] - coarse["equivalent_bits"] == pytest.approx(4, abs=0.7)


def test_effects_are_found_in_presets_and_defaults_and_can_all_be_removed():
    analog = {"preset": "pcm", "age_s": 10, "dac_format": "s8", "clamp_tau": "1ns"}
    netlist = apnn_hw.load(NETLISTS / "xor.toml", {"defaults.analog": analog})
    on = ["programming_error", "read_noise", "drift", "levels", "dac", "adc", "clamp"]
    assert effects_of(netlist) == on
    assert [effects_of(with_effects(netlist, [effect])) for effect in on] == [[e] for e in on]
    assert apnn_hw.simulate(with_effects(netlist, [])).rms_error.max() < 1e-6


def test_the_command_writes_each_chip_and_holds_the_lot_to_a_yield(cli, tmp_path):
    arguments = ("yield", DIGITS, "--chips", 30, "--workers", 1, "--max-error", 0.006)
    summary = cli(*arguments, "--out", "chips.csv", "--budget", "--json")
    table = np.genfromtxt(tmp_path / "chips.csv", delimiter=",", names=True)
    assert 0 < summary["passed"] == table["passed"].sum() == (table["rms_error"] <= 0.006).sum()
    assert summary["worst_stable_chip"] == table["rms_error"].argmax()
    assert [row["effect"] for row in summary["budget"]] == ["none", "mismatch", "all"]
    assert "try more chips" in cli(*arguments, "--min-yield", summary["yield"], status=1)
    assert "reduce the effects" in cli(*arguments, "--min-yield", 1, status=1)
    assert "replay" in cli(*arguments, "--min-yield", summary["yield_interval"][0])


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--chips", 0, "chips: 0 is not a count"),
        ("--chips", 10**12, "past the limit"),
        ("--max-error", "nan", "max_error: nan is not allowed"),
        ("--confidence", 95, "confidence: 95.0 is not allowed"),
        ("--out", DIGITS, "would overwrite"),
    ],
)
def test_bad_options_are_refused(cli, option, value, message):
    assert message in cli("yield", DIGITS, option, value, status=2)


def test_the_transient_is_the_charging_curve():
    figure = apnn_hw.plot("transient", one_step(2, tau="1us"), stimuli=[[9], [1]], row=1)
    microseconds, values = figure.axes[0].lines[0].get_data()
    assert_allclose(values, 2 * (1 - np.exp(-microseconds)), atol=0.025)
    assert values[-1] > 1.99


def test_the_yield_figure_falls_where_the_error_passes_the_limit():
    figure = apnn_hw.plot("yield", one_step(1, leakage=0.01), stimuli=[1], max_error=0.03)
    factors, shares = figure.axes[0].lines[0].get_data()
    assert_array_equal(shares, np.array(factors) <= 2)


def test_a_digital_netlist_is_drawn_with_trial_effects(tmp_path):
    netlist = apnn_hw.load(NETLISTS / "xor.toml", {"name": "a $ sign"})
    figure = apnn_hw.plot("equivalent-bits", netlist, tmp_path / "bits.png")
    assert "trial effects" in figure.axes[0].get_title()
    assert any("mismatch 0.01: " in text.get_text() for text in figure.legends[0].texts)


def test_chips_differ_if_only_a_domain_s_period_is_spread():
    keys = {"domains.main": {"period": "10ns", "period_spread": 0.3}, "layers.y.domain": "main"}
    lot = lot_of(one_step(1, tau="50ns").set(keys), [1], chips=8, until="45ns")
    assert len(set(lot.rms_error)) > 4
