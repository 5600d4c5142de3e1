"""The descent condition for two neurons on unlike clocks, worked out one number at a time."""

import math

import numpy as np
import pytest

from apnn_hw import Netlist
from apnn_hw.loop import stability
from apnn_hw.loop.growth import Budget
from tests.loop.test_stability import parts

NAMES = "yz"


def two_clocks(weights, keys, links):
    def layer(i):
        own = {s: {"weights": [[weights[i][j]]], **links[i][j]} for j, s in enumerate(NAMES)}
        return {"kind": "floating", "size": 1, "from": own, **keys[i]}

    layers = {name: layer(i) for i, name in enumerate(NAMES)}
    (part,) = parts(Netlist({"time_unit": "ps", "layers": layers}))
    return part.loop


def slack_by_hand(weights, keys, links):
    period, jitter = ([own[key] for own in keys] for key in ("period", "jitter"))
    late = [own["latency"] + own["latency_jitter"] for own in keys]
    spread = [2 * own["jitter"] + own["latency_jitter"] for own in keys]
    blind = [[late[i] + sum(links[i][j].values()) for j in (0, 1)] for i in (0, 1)]

    def share(i, time_ps):
        return 1 - math.exp(-time_ps / keys[i]["analog"]["tau"])

    symmetric, skew = (weights + weights.T) / 2, abs(weights[0, 1] - weights[1, 0]) / 2
    curvature, risk = 1 - np.linalg.eigvalsh(symmetric)[-1], np.empty((2, 2))
    missed = [math.ceil((blind[0][1] + blind[1][0] + spread[k]) / period[k]) for k in (0, 1)]
    risk[:] = math.sqrt(math.prod(missed)) * abs(symmetric[0, 1])
    for i in (0, 1):
        own_missed = 2 * (math.ceil((blind[i][i] + spread[i]) / period[i]) - 1)
        damping = weights[i, i] + 2 * (1 / share(i, period[i] + 2 * jitter[i]) - 1)
        risk[i, i] = own_missed * abs(weights[i, i]) - damping
    window = 2 * np.max(blind) + max(np.add(period, spread))
    writes = max(math.ceil((window + spread[k]) / period[k]) for k in (0, 1))
    shortest = min(share(k, period[k] - 2 * jitter[k]) for k in (0, 1))
    norm = math.sqrt(abs(weights).sum(axis=0).max() * abs(weights).sum(axis=1).max())
    lost = skew * writes * (2 + (1 + 1 / shortest + norm) / curvature)
    return min((1 - np.linalg.eigvalsh(risk)[-1]) / 2 - lost, 1) * curvature


@pytest.mark.parametrize("seed", range(24))
def test_the_slack_of_two_neurons_on_unlike_clocks(seed):
    random = np.random.default_rng(seed)

    def times(**ranges):
        return {key: int(random.integers(*within)) for key, within in ranges.items()}

    weights = random.uniform(-0.05, 0.05, (2, 2))
    weights[1, 0] = weights[0, 1] + 0.001 * (seed % 2)
    ranges = {"jitter": (0, 20), "latency": (1, 90), "latency_jitter": (0, 40)}
    keys = [
        times(period=periods, **ranges) | {"analog": times(tau=(10, 40))}
        for periods in random.permutation([(60, 80), (90, 130)])
    ]
    links = [[times(delay=(0, 150), delay_jitter=(0, 30)) for _ in NAMES] for _ in NAMES]
    found = stability.descent_slack(two_clocks(weights, keys, links), Budget(1e9))
    assert found == pytest.approx(slack_by_hand(weights, keys, links), rel=1e-9)


@pytest.mark.parametrize(
    ("keys", "link"),
    [({"jitter": 1000}, {}), ({"latency_jitter": 9001}, {}), ({}, {"delay_jitter": 9001})],
)
def test_one_jittering_part_is_enough_to_spoil_a_round(keys, link):
    loop = two_clocks(np.full((2, 2), 0.3), [keys, {}], [[{}, {}], [link, {}]])
    assert stability.round_of(loop, Budget(1e9)) is None
