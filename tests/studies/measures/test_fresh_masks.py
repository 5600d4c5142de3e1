import math
from itertools import combinations

import numpy as np
import pytest

from apnn_hw import Netlist, simulate
from apnn_hw.studies.measures.fresh_masks import FreshMasks
from apnn_hw.studies.measures.total_error import Workload
from tests.study_nets import trained

PATTERN = np.random.default_rng(0).normal(0, 0.4, 6)
NETLIST = Netlist({"library": {"patterns": [PATTERN]}, "layers": {"y": trained(6, "y")}})
EVERY = np.array([np.isin(range(6), chosen) for chosen in combinations(range(6), 3)])


def fresh_masks(masks=EVERY[::2]):
    return FreshMasks(
        NETLIST, Workload.of(NETLIST, np.where(masks, 0.0, np.nan), 0.1), of_its_family=False
    )


def with_weights(weights):
    return NETLIST.set({"layers.y.from.y.weights": weights})


@pytest.mark.parametrize("is_silent", [False, True])
def test_the_bound_is_the_mean_over_new_masks_and_a_margin(is_silent):
    def square(mask):
        return np.mean(PATTERN[~mask] ** 2) * (is_silent or 0.01 / np.sum(PATTERN[mask] ** 2))

    fresh, netlist = fresh_masks(), with_weights(np.zeros((6, 6))) if is_silent else NETLIST
    assert set(map(tuple, fresh._solved)) == set(map(tuple, EVERY))
    squares, own = list(map(square, fresh._solved)), np.mean(list(map(square, EVERY[::2])))
    bound = np.mean(squares) + np.std(squares) / 2
    assert fresh.bound(netlist, 0) == pytest.approx(math.sqrt(bound))
    assert fresh.bound(netlist, math.sqrt(own + 1)) == pytest.approx(math.sqrt(bound + 1))


def test_one_unstable_mask_is_enough_to_fail():
    weights = np.zeros((6, 6))
    weights[0, 1] = weights[1, 0] = 1.01
    fresh = fresh_masks(EVERY[EVERY[:, 0] | EVERY[:, 1]])
    assert fresh.bound(with_weights(weights), 0) == math.inf > fresh.bound(NETLIST, 0)


def test_a_few_masks_are_all_that_there_are():
    assert fresh_masks(EVERY[:7]).bound(NETLIST, 0.5) == 0.5
    assert len(fresh_masks(EVERY[:7]).workload(3).masks) == 7


def test_switches_stay_closed_only_if_chance_cannot_have_kept_them_so():
    assert EVERY[:8, 0].all() and fresh_masks(EVERY[:8]).losable.all()
    wide = NETLIST.set({"library.patterns": [np.r_[PATTERN, PATTERN]], "layers.y.size": 12})
    half_closed = np.where(np.c_[np.ones_like(EVERY), EVERY], 0.0, np.nan)
    fresh = FreshMasks(wide, Workload.of(wide, half_closed, 0.1), of_its_family=False)
    assert fresh.losable.tolist() == [False] * 6 + [True] * 6


def test_the_interval_and_the_failing_share_are_those_of_plain_simulation():
    errors = fresh_masks().workload(1).measure(NETLIST, limit=0.1)
    noisy = PATTERN + np.random.default_rng(1).normal(0, 0.1, (20_000, 6))
    result = simulate(NETLIST, np.where(np.tile(EVERY, (1000, 1)), noisy, np.nan))
    squares = ((result.states - PATTERN) ** 2 * result.free).sum(axis=1) / 3
    low, high = errors.total_error_interval
    assert low < math.sqrt(squares.mean()) < high < 1.3 * low
    assert errors.failing_share == pytest.approx(np.mean(squares > 0.01), abs=0.02)


def test_a_curved_loop_is_simulated_on_new_masks():
    curved = NETLIST.set({"layers.y.function": "tanh"})
    whole = Workload.of(NETLIST, np.where(EVERY, 0.0, np.nan), 0.1).measure(curved).total_error
    assert whole < fresh_masks().bound(curved, 0) < 1.3 * whole
