"""What simulation says of a loop for which nothing is proved."""

from dataclasses import replace

import numpy as np

from apnn_hw.arrays import Floats, Ints
from apnn_hw.circuit import Circuit
from apnn_hw.engines.compiled import CompiledEngine
from apnn_hw.engines.outcomes import Outcome, OutcomeDetector
from apnn_hw.engines.probe import CONFIDENCE, Prober, measure_growth
from apnn_hw.engines.rails import noiseless_twin
from apnn_hw.engines.stimuli import Stimuli
from apnn_hw.loop.growth import Budget
from apnn_hw.loop.linear import linearized, small_signal_circuit
from apnn_hw.studies.timing.finding import Finding

__all__ = ["MOST_TRANSIENT_GAIN", "measured", "trial_runs", "with_slowest_slopes"]

MOST_TRANSIENT_GAIN = 1000
_RUINOUS_GAIN = 1e6
"""This takes one LSB past the range of a 20-bit word, whatever the error does afterwards."""


def measured(circuit: Circuit, neurons: Ints, budget: Budget, share: float) -> Finding:
    """Simulate a small error in the loop of these neurons alone."""
    twin = small_signal_circuit(circuit, np.isin(range(circuit.size), neurons))
    found = measure_growth(twin, ~np.isin(range(circuit.size), neurons), budget, share)
    (low, high), gain = found.interval, found.transient_gain
    digits = max(4, 2 - int(np.log10(np.clip(high - low, 1e-9, 1))))
    seen = (
        f"errors went ×{found.factor:.{digits}g} each period ({low:.{digits}g} to "
        f"{high:.{digits}g}, with {CONFIDENCE:.0%} confidence) in {found.starts} simulations of "
        f"{found.cycles:,} periods"
    )
    finding = Finding(
        "unknown", seen, found.factor, growth_interval=found.interval, transient_gain=gain
    )
    if low > 1 and gain > MOST_TRANSIENT_GAIN:
        return replace(finding, verdict="diverges")
    if gain >= MOST_TRANSIENT_GAIN:
        grounds = f"{seen}, but under some of its timings they first grew {gain:.2g} times"
        return replace(
            finding, verdict="diverges" if gain > _RUINOUS_GAIN else "unknown", grounds=grounds
        )
    if high < 1 and found.has_decayed:
        grounds = f"there is no proof, but {seen}; the largest transient gain was {gain:.3g}"
        return replace(finding, verdict="likely_converges", grounds=grounds, slack=1 - high)
    return replace(finding, grounds=f"it is too near the edge to tell: {seen}", is_over_budget=True)


def trial_runs(circuit: Circuit, clamps: Floats, budget: Budget, share: float) -> Floats | None:
    """Where these runs settle; None unless all do so within a share of the work that is left."""
    stimuli = Stimuli.of_clamps(circuit, clamps)
    engine = CompiledEngine(circuit, stimuli, threads=1)
    work_per_ps = 8 * engine.effort.work_per_ps * len(clamps)
    engine.effort.run_ps = min(engine.effort.run_ps, int(share * budget.left / work_per_ps) + 1)
    engine.effort.probe_ps = min(engine.effort.probe_ps, engine.effort.run_ps)
    ending = OutcomeDetector(engine, tolerance=1e-6).run_to_the_end(stimuli)
    active_ps = np.where(ending.at_rest, ending.last_change_ps, ending.horizon_ps)
    budget.spend(work_per_ps * min(active_ps.mean(), engine.effort.run_ps) + 5e7)
    return ending.states[:, -1] if (ending.outcome == Outcome.SETTLED).all() else None


def with_slowest_slopes(
    circuit: Circuit, clamps: Floats, budget: Budget, share: float
) -> Circuit | None:
    """A loop that is not linear, linearized where the slowest of these runs settles in float."""
    calm = noiseless_twin(circuit)
    if (states := trial_runs(calm, clamps, budget, share)) is None:
        return None
    loops = Prober(calm, threads=1).around(states, ~np.isnan(clamps), np.ones(len(states), bool))
    return linearized(circuit, states[loops.forgetting_ps.argmax()])
