"""What each run should have recalled: its stored pattern, or else the ideal network's answer."""

import numpy as np

from apnn_hw.arrays import Bools, Floats, alike
from apnn_hw.circuit import Circuit
from apnn_hw.engines.compiled import CompiledEngine
from apnn_hw.engines.outcomes import Judge, Outcome
from apnn_hw.engines.query import Query
from apnn_hw.engines.stimuli import Stimuli
from apnn_hw.netlist import Netlist

__all__ = ["ideal_answers", "mean_squared_error", "references"]

_MOST_NEURONS_SOLVED = 3000
_SAME = 1e-9


def mean_squared_error(states: Floats, reference: Floats, free: Bools) -> Floats:
    """Over the free neurons, which are the last axis."""
    with np.errstate(all="ignore"):
        squares = np.where(free, states - reference, 0.0) ** 2
        return np.asarray(squares.sum(axis=-1) / np.maximum(free.sum(axis=-1), 1))


def references(netlist: Netlist, clamps: Floats) -> Floats:
    """A row of all neurons' values for each row of clamps, in which NaN is an open switch."""
    library, found = netlist.library.ideal, np.full(clamps.shape, np.nan)
    closed = ~np.isnan(clamps)
    if len(library):
        # A random projection picks the one candidate, so the cost does not grow as runs × patterns.
        direction = np.random.default_rng(0).uniform(1, 2, (library.shape[1],))
        for runs in alike(closed):
            columns = closed[runs[0]]
            given, stored = clamps[runs][:, columns], library[:, columns]
            keys = stored @ direction[columns]
            order = np.argsort(keys)
            close = _SAME * np.abs(stored).max(initial=0)
            slack, wanted = close * direction[columns].sum(), given @ direction[columns]
            low = np.searchsorted(keys[order], wanted - slack, "left")
            high = np.searchsorted(keys[order], wanted + slack, "right")
            first, last = order[np.minimum(low, len(order) - 1)], order[high - 1]
            matches = (low < high) & (np.abs(stored[first] - given).max(axis=1, initial=0) <= close)
            matches &= np.abs(library[first] - library[last]).max(axis=1) <= close
            found[runs[matches]] = library[first[matches]]
    unmatched = np.isnan(found[:, 0])
    if unmatched.any():
        found[unmatched] = ideal_answers(netlist.ideal.circuit, clamps[unmatched])
    return found


def ideal_answers(circuit: Circuit, clamps: Floats) -> Floats:
    """The steady state of a float circuit: solved if it is linear, and otherwise simulated."""
    neurons = np.flatnonzero(circuit.visible)
    stimuli = Stimuli.steady(neurons, clamps[:, neurons])
    engine, looped = CompiledEngine(circuit, stimuli), ~circuit.feed_forward
    curved = any(k.functions.any() or k.box or k.multiplies_ports for k in circuit.looped_layers)
    if curved or looped.sum() > _MOST_NEURONS_SOLVED:
        ending = Judge(engine, stimuli, tolerance=1e-10).run_to_the_end()
        return np.where((ending.outcome == Outcome.SETTLED)[:, None], ending.states[:, -1], np.nan)
    horizon_ps = np.full(len(stimuli), sum(int(k.timing.latency_ps.max()) for k in circuit) * 2)
    states = engine.observe(Query(stimuli, horizon_ps)).states[:, -1]
    weights, bias = circuit.weight_matrix(), circuit.bias
    for runs in alike(np.isnan(clamps)):
        free = looped & np.isnan(clamps[runs[0]])
        rows = weights[np.flatnonzero(free)]
        step = rows @ states[runs].T + bias[free, None] - states[runs][:, free].T
        # Least squares also finds where an underdetermined network stops: nearest its start.
        feedback = np.eye(rows.shape[0]) - rows[:, np.flatnonzero(free)].toarray()
        finite = np.isfinite(step).all(axis=0)  # One run that overflows must not spoil the others.
        solved = np.linalg.lstsq(feedback, np.where(finite, step, 0), rcond=1e-13)[0]
        states[np.ix_(runs, free)] += np.where(finite, solved, np.nan).T
    return states
