"""A loop on one clock that accumulates changes gives the bits of one that makes every sum anew."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import apnn_hw
from apnn_hw.datapath import changes
from apnn_hw.engines.compiled import CompiledEngine
from apnn_hw.engines.query import Query
from tests import naive
from tests.random_netlists import Dice

UNTIL_PS = 400
ROUNDINGS = ("half_even", "half_even", "floor", "ceil", "half_up", "half_down", "half_away")


def loop(dice, size, inputs):
    """Some loops are slow, some oscillate, and some run into their limits."""
    bits, weight_bits = dice.pick(4, 8, 12, 16, 16, 20, 28), dice.pick(3, 5, 8, 12, 16)
    own = dice.values((size, size)) * (dice.random.random((size, size)) < dice.pick(0.1, 1, 1))
    own = own / np.sqrt(size) * dice.pick(0.1, 0.5, 1.2) + np.eye(size) * dice.pick(0.9, 0, -0.7)
    words = [f"s{weight_bits}f{weight_bits - dice.whole(1, 3)}" for _ in range(size)]
    links = {"y": {"weights": own.tolist(), "weight_format": dice.pick(words[0], words)}}
    if inputs:
        drive = (dice.values((size, inputs)) / 8).tolist()
        links["x"] = {"weights": drive, "weight_format": dice.pick("s6f7", "s16f18")}
    for link in links.values():
        link["delay"] = dice.pick(0, 0, 0, 3, 3, 12)
    layer = {
        "kind": "floating",
        "size": size,
        "from": links,
        "state_format": f"{dice.pick('s', 's', 's', 'u')}{bits}f{bits - dice.whole(1, 2)}",
        "rounding": dice.pick(*ROUNDINGS),
        "overflow": dice.pick("saturate", "saturate", "saturate", "saturate_symmetric"),
        "initial": (dice.values(size) * dice.pick(0, 1)).tolist(),
        "bias": (dice.values(size) / 16).tolist(),
        "trigger": "clock",
        "period": 7,
        "phase": dice.whole(0, 3),
        "latency": dice.pick(1, 1, 4, 7),
    }
    return layer | ({"box": [0.125, 0.75]} if dice.chance(0.15) else {})


def one_clock_netlist(seed, runs, largest):
    dice = Dice(seed)
    size, inputs = dice.whole(2, largest), dice.pick(0, 3, 3, 3)
    layers = {"x": {"kind": "input", "size": inputs, "state_format": "s10f9"}} if inputs else {}
    layers["y"] = loop(dice, size, inputs)
    if dice.chance(0.3):
        link = {"weights": dice.values((2, size)).tolist(), "weight_format": "s8f6"}
        layers["z"] = loop(dice, 2, 0) | {"period": 83, "from": {"y": link | {"delay": 2}}}
    columns = sum(layer["size"] for layer in layers.values())
    clamped_share, frames = dice.pick(0, 0.3) if inputs else 0.3, {}
    for time_ps in [0, *(dice.whole(1, UNTIL_PS, 4) if dice.chance(0.5) else ())]:
        is_open = dice.random.random((dice.pick(1, runs), columns)) >= clamped_share
        is_open[:, :inputs] = False
        frames[time_ps] = np.where(is_open, np.nan, dice.values((runs, columns)))
    return {"time_unit": "ps", "layers": layers}, frames


@pytest.mark.parametrize("seed", range(30))
def test_final_states_match_exact_rationals(seed):
    document, frames = one_clock_netlist(seed, runs=2, largest=6)
    result = apnn_hw.simulate(apnn_hw.Netlist(document), frames, until=UNTIL_PS)
    for run, final in enumerate(np.tile(result.circuit.initial, (2, 1))):
        trace = naive.trace(document, {t: f[run] for t, f in frames.items()}, UNTIL_PS, run)
        for _, neuron, value in trace:
            final[neuron] = value
        assert_array_equal(result.states[run], final)
        assert result.last_change_ps[run] == trace[-1][0]


@pytest.mark.parametrize(("size", "code"), [(40, 30_000), (4, 1_200)])
def test_a_growing_loop_outgrows_the_integers_without_harm(size, code):
    """All its products have one sign, so its changes come as near to each limit as any can."""
    point = int(np.log2(size * code))
    link = {"weights": np.full((size, size), code / 2**point), "weight_format": f"s16f{point}"}
    layer = {"kind": "floating", "size": size, "state_format": "s28f0", "initial": 50}
    netlist, expected = apnn_hw.Netlist({"layers": {"y": layer | {"from": {"y": link}}}}), 50
    for _ in range(90):
        expected = round(Fraction(expected * size * code, 2**point))
    assert 2**20 < expected < 2**27
    assert (apnn_hw.simulate(netlist, until="905ns").states == expected).all()


def answers(seed):
    """What two queries give, and whether any change was accumulated for them."""
    document, frames = one_clock_netlist(seed, runs=21, largest=40)
    result = apnn_hw.simulate(apnn_hw.Netlist(document), frames, until=0)
    engine, random = CompiledEngine(result.circuit, result.stimuli, 1), np.random.default_rng(seed)
    given = []
    for runs in (1, 21):
        horizon_ps, watch_ps = (
            np.resize(random.integers(*span, runs), 21) for span in ((300, 600), (0, 400))
        )
        answer = engine.observe(Query(result.stimuli, horizon_ps, watch_ps))
        given += [answer.states, answer.last_change_ps, answer.swing, answer.changed_after_horizon]
    machine = engine._wiring(answer.query)._spare_machines[0]
    return given, machine.datapath.changes[2 * changes.CHANGES_GROUP :].view(np.int32).any()


def test_every_answer_is_that_of_ordinary_firings(monkeypatch):
    seeds = range(100, 250)
    free = [answers(seed) for seed in seeds]
    assert sum(has_run_free for _, has_run_free in free) > len(seeds) / 3
    monkeypatch.setattr(changes, "_is_plain", lambda layer: False)
    for seed, (given, _) in zip(seeds, free, strict=True):
        expected, has_run_free = answers(seed)
        assert not has_run_free
        np.testing.assert_equal(given, expected, f"seed {seed}")
