"""Work is counted and not timed, so these amounts decide where every verdict gives up."""

import numpy as np
import pytest

from apnn_hw.loop import stability
from apnn_hw.loop.growth import Budget, LinearMap, growth_of, top_eigenvalue
from apnn_hw.loop.timed import parts_of
from tests.loop.test_growth import scaling
from tests.loop.test_stability import PAIR, SWAP, ring, schedule, timed

CALL, PASS = 15_000, 60 * (4 + 20_000)
"""What applying a map costs beyond its links, and one pass over a loop of four links."""


def spent(work, *arguments, most=1e10, **options):
    budget = Budget(most)
    work(*arguments, budget, **options)
    return most - budget.left


def written_out(size, links):
    return size * links + 8 * size**3 + 8 * CALL


def arnoldi(size, links, power):
    return 40 * (power * (links + 4 * size + CALL) + 80 * size)


def test_a_small_map_is_written_out():
    for work in (growth_of, top_eigenvalue):
        assert spent(work, scaling(np.linspace(0, 1, 128))) == written_out(128, 128)


def test_a_larger_map_is_iterated_with_ever_higher_powers():
    assert spent(growth_of, scaling(np.resize([0.5, 0.7], 129))) == arnoldi(129, 129, 1)
    # An error must shrink by 10¹² × the size: to 0.9⁶⁰⁰ in four rounds, but only 0.9²⁸⁰ in three.
    turning = LinearMap(lambda vector: 0.9 * np.roll(vector, 1), 3000, 3000)
    four_rounds = sum(arnoldi(3000, 3000, power) for power in (1, 2, 4, 8))
    assert spent(growth_of, turning, rough=True) == four_rounds


def test_iterating_gives_way_once_it_has_cost_as_much_as_writing_out():
    turning = LinearMap(lambda vector: np.roll(vector, 1, axis=0), 130, 130)
    rounds = sum(arnoldi(130, 130, power) for power in (1, 2, 4, 8))
    assert spent(growth_of, turning) == rounds + written_out(130, 130)


def test_each_product_of_the_symmetric_search_is_paid_for():
    calls, factors = [], np.linspace(0, 1, 200)
    counted = LinearMap(lambda vector: calls.append(1) or factors * vector, 200, 200)
    assert spent(top_eigenvalue, counted) == len(calls) * (200 + 4 * 200 + CALL + 40 * 200)


@pytest.mark.parametrize(
    ("test", "work"),
    [
        (stability.any_schedule_gain, PASS / 2 + written_out(2, 2)),
        (stability.lockstep_gain, PASS + written_out(2, 4)),
        (stability.descent_slack, 4 * PASS + 2 * written_out(2, 2)),
        (stability.round_of, PASS),
    ],
)
def test_what_each_test_costs(test, work):
    assert spent(test, timed(PAIR)) == work


def test_what_the_growth_of_a_round_costs():
    assert spent(schedule(PAIR).growth) == pytest.approx(60 * (4 + 2) + 8 / 3, abs=1e-3)
    assert spent(schedule(SWAP).growth) == 60 * (4 + 2) + written_out(2, 2)
    assert spent(schedule(SWAP, phase=[0, 5000]).growth) == 60 * (4 + 2) + written_out(2, 2 + 2)
    assert spent(stability.round_of, timed(PAIR, period=[30_000, 10_000])) == 3 * PASS


def test_what_finding_the_loops_costs():
    circuit, closed = ring(PAIR).circuit, np.zeros(2, bool)
    assert spent(lambda budget: list(parts_of(circuit, closed, 0, budget))) == 60 * 4 + 1e6
