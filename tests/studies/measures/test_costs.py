"""The cost model, against sums done by hand."""

import numpy as np
import pytest

import apnn_hw
from apnn_hw import Netlist, costs, load_technology, simulate
from tests.conftest import NETLISTS
from tests.verilog_netlists import UNTIL_PS, random_case

TABLE = load_technology()


def folded(bits=8, weights=((0.5, 0.25, 0.75, 0), (0.5, 0, 0, 0.25)), **keys):
    """Five links, which need one firing."""
    layers = {
        "x": {"kind": "input", "size": 4},
        "y": {"kind": "floating", "size": 2, "from": {"x": {"weights": weights}}, **keys},
    }
    word = f"s{bits}f4" if bits else "float"
    return Netlist({"defaults": {"state_format": word, "weight_format": word}, "layers": layers})


def cost_of(netlist, technology=None, **options):
    return costs(simulate(netlist, [[1, 1, 1, 1]], **options), technology)


def test_wires_and_the_clock_follow_the_simulation():
    # Each input flips one bit, on 2, 1, 1 and 1 links.
    cost = cost_of(folded(), {"wire_toggle_pj": 1, "register_clock_pj": 1})
    assert cost["energy_wire_pj"] == 5
    # Six words, two switches and a controller of 35 bits; to load, change, not change, and be done.
    assert cost["energy_clock_pj"] == (6 * 8 + 2 + 35) * 4


def test_energy_and_time_run_until_a_step_changes_nothing():
    netlist = apnn_hw.load(NETLISTS / "digits.toml")
    result = simulate(netlist, until="20us")
    cost, steps = costs(result), result.last_change_ps // 10_000 + 1
    assert cost["latency_ps"] == result.settling_time_ps.mean() < result.last_change_ps.mean()
    assert cost["done_ps"] == pytest.approx((steps.mean() + 2) * 10_000)
    assert cost["recalls_per_s"] == pytest.approx(1e12 / cost["done_ps"])
    assert costs(simulate(netlist)) == cost


def test_a_run_that_never_rests_is_stopped_by_its_count_of_steps():
    flips = folded().set({"layers.y.from.y.weights": -np.eye(2)})
    short, long = (cost_of(flips, until=until) for until in ("105ns", "1005ns"))
    assert (short["done_ps"], long["done_ps"]) == (120_000, 1_020_000)
    assert long["energy_pj"] > 7 * short["energy_pj"]


def test_one_count_of_steps_stops_all_the_runs_that_never_rest():
    """A run that settles sooner is not done sooner, and a stream waits for its whole count."""
    word = {"state_format": "s12f8", "weight_format": "s12f8", "rounding": "half_away"}
    links = {"x": {"weights": [[1.0]]}, "y": {"weights": [[-0.75]]}}
    layers = {
        "x": {"kind": "input", "size": 1},
        "y": {"kind": "floating", "size": 1, "from": links},
    }
    netlist = apnn_hw.Netlist({"defaults": word, "layers": layers, "settling_band": 0.05})
    both, slow = (simulate(netlist, rows) for rows in ([[3.75], [0.25]], [[3.75]]))
    assert set(both.outcome) == {"limit_cycle"} and np.ptp(both.settling_time_ps) > 50_000
    assert costs(both)["done_ps"] == costs(slow)["done_ps"] > slow.settling_time_ps[0]
    counted = simulate(netlist, [[3.75], [0.25]], until=f"{1023 * 10 + 1}ns")
    own, stopped = (costs(each, interface="stream") for each in (both, counted))
    assert own["done_ps"] == stopped["done_ps"] > 1023 * 10_000
    assert own["energy_pj"] == pytest.approx(stopped["energy_pj"])


def test_the_clamped_share_of_a_parallel_sum_is_paid_for_once():
    weights = np.random.default_rng(0).normal(0, 0.1, (2, 60))
    netlist = folded().set({"layers.x.size": 60, "layers.y.from.x.weights": weights})
    looped = netlist.set({"layers.y.from.y.weights": np.eye(2) * 0.875})
    once, many = (costs(simulate(n, np.full((1, 60), -0.7))) for n in (netlist, looped))
    more_steps = (many["done_ps"] - once["done_ps"]) / 10_000
    step_pj = (many["energy_add_pj"] - once["energy_add_pj"]) / more_steps
    assert more_steps > 10 and 0 < step_pj < once["energy_add_pj"] / 5


@pytest.mark.parametrize("trigger", ["clock", "change"])
def test_a_serial_pes_cycles_count_though_the_netlist_gives_them_no_time(trigger):
    weights = np.full((2, 64), 1 / 16)
    netlist = folded(trigger=trigger).set({"layers.x.size": 64, "layers.y.from.x.weights": weights})
    parallel, serial = (
        costs(simulate(netlist.set({"layers.y.lanes": n}), np.ones((1, 64)))) for n in (None, 1)
    )
    assert serial["latency_ps"] == parallel["latency_ps"]
    assert serial["done_ps"] > 64 * serial["critical_path_ps"] > parallel["done_ps"]


def test_a_dense_serial_layer_stores_its_few_zeros():
    weights = np.random.default_rng(0).choice([-0.5, 0.25, 0.375], (40, 400))
    holes = np.where(np.random.default_rng(1).random(weights.shape) < 0.015, 0, weights)
    layers = {"layers.x.size": 400, "layers.y.size": 40, "layers.y.lanes": 1}
    full, holed = (
        costs(
            simulate(folded().set(layers | {"layers.y.from.x.weights": each}), np.zeros((1, 400)))
        )
        for each in (weights, holes)
    )
    assert holed["area_multiplexer_um2"] == full["area_multiplexer_um2"]
    assert holed["area_um2"] == pytest.approx(full["area_um2"], rel=0.1)


def test_a_weight_costs_by_its_digits_and_a_shift_nothing():
    def logic_um2(weight):
        netlist = folded(weights=[[weight, 0, 0, 0], [0, 0, 0, 0]], state_format="s20f8")
        return costs(simulate(netlist, np.ones((1, 4))), interface="bare")["area_um2"]

    assert 0 == logic_um2(4) < logic_um2(7 / 16) < logic_um2(85 / 16) / 2


def test_a_bare_design_gives_a_result_in_each_cycle():
    result = simulate(folded(), [[1, 1, 1, 1]])
    cost = costs(result, "ecp5", interface="bare", stages=3)
    assert cost["done_ps"] == 3 * cost["critical_path_ps"]
    assert cost["recalls_per_s"] == 1e12 / cost["critical_path_ps"]
    assert cost["flip_flops"] > costs(result, "ecp5", interface="bare")["flip_flops"] == 0
    assert "luts" not in costs(result)


def test_float_is_costed_as_single_precision():
    cost = cost_of(folded(bits=None))
    # The second firing is the one that changes nothing.
    assert cost["energy_multiply_pj"] == pytest.approx(2 * 5 * 3.7)
    assert cost["energy_add_pj"] == pytest.approx(2 * 5 * 0.9)
    assert cost["energy_wire_pj"] == pytest.approx(5 * 16 * TABLE["wire_toggle_pj"])


def test_a_crossbar_pays_for_its_converters():
    cost = cost_of(folded(analog={"dac_format": "s6f4"}))
    assert cost["energy_multiply_pj"] == cost["energy_add_pj"] == 0
    conversion_pj = 2 * 256 * TABLE["adc_level_pj"] + 4 * 64 * TABLE["dac_level_pj"]
    assert cost["energy_conversion_pj"] == pytest.approx(conversion_pj)


@pytest.mark.parametrize("seed", range(20))
def test_parts_add_up_and_scale_with_the_table(seed):
    netlist, stimuli = random_case(seed, timed=seed % 2)
    result = simulate(netlist, stimuli, until=UNTIL_PS)
    technology = ["45nm", "osu018"][seed // 2 % 2]
    table, cost = load_technology(technology), costs(result, technology)
    prices = [key for key in table.values if key.endswith(("_pj", "_um2"))]
    doubled = costs(result, {"base": technology} | {key: 2 * table[key] for key in prices})
    assert min(cost.values()) >= 0
    for total in ("energy_pj", "area_um2"):
        parts = [v for k, v in cost.items() if k != total and k.startswith(total.split("_")[0])]
        assert 0 < cost[total] == pytest.approx(sum(parts)) == doubled[total] / 2


@pytest.mark.parametrize("keys", [{}, {"lanes": 2}, {"lanes": 2, "operation_time": "auto"}])
@pytest.mark.parametrize("technology", ["osu018", "ice40"])
def test_automatic_times_are_those_of_the_logic(technology, keys):
    netlist = folded(latency="auto", period="auto", **keys).set({"technology": technology})
    result = simulate(netlist, [[1, 1, 1, 1]])
    timing, cost = netlist.circuit["y"].timing, costs(result)
    cycle_ps = cost["critical_path_ps"] + load_technology(technology)["register_ps"]
    cycles = 2 if keys else 1
    assert (
        timing.latency_ps.max() == timing.period_ps[0] == pytest.approx(cycles * cycle_ps, abs=25)
    )
    assert cost == costs(result, technology)
    assert not apnn_hw.summarize(result)["notes"]


def test_automatic_times_leave_a_chain_of_hidden_layers_on_one_clock(tmp_path):
    chain = {
        "layers.g": {
            "kind": "hidden",
            "size": 2,
            "from": {"x": {"weights": np.full((2, 4), 0.44)}},
        },
        "layers.h": {"kind": "hidden", "size": 1, "from": {"g": {"weights": [[1, 0]]}}},
        "layers.y.from.h.weights": [[1], [0.5]],
        "defaults.latency": "auto",
        "defaults.period": "auto",
    }
    assert apnn_hw.export_verilog(folded().set(chain), tmp_path, [[1, 1, 1, 1]])["kind"] == "rtl"


def test_an_automatic_delay_grows_with_distance_and_with_the_size_of_a_pe():
    places = {
        "layers.x.positions": [[0, 0], [100, 0], [0, 300], [0, 0]],
        "layers.y.positions": [[0, 0]] * 2,
    }
    netlist = folded().set(places | {"layers.y.from.x.delay": "auto"})
    cost = cost_of(netlist)
    pitch_um = ((cost["area_um2"] - cost["area_clock_tree_um2"]) / 6) ** 0.5
    expected_ps = np.array([0, 100, 300, 0, 0]) * pitch_um * TABLE["wire_um_ps"]
    assert netlist.circuit["y"].blocks[0].delay_ps == pytest.approx(expected_ps, abs=1)


def test_a_latency_that_the_logic_cannot_meet_is_noted(cli, tmp_path):
    folded(latency="4ns").save(tmp_path / "quick.toml")
    (tmp_path / "ones.csv").write_text("1,1,1,1\n")
    run = ["run", "quick.toml", "--stimulus", "ones.csv"]
    assert "its logic needs" not in cli(*run)
    assert "layers.y.latency: its logic needs about" in cli(*run, "--technology", "ice40")
    assert "its logic needs" in cli(
        "export", "verilog", *run[1:], "--out", "rtl", "--technology", "ice40"
    )
