"""The two things that runs are compared with: the ideal network, and the stored patterns."""

import numpy as np

from apnn_hw.arrays import Floats, alike
from apnn_hw.circuit import Circuit
from apnn_hw.engines.compiled import CompiledEngine
from apnn_hw.engines.outcomes import Outcome, OutcomeDetector
from apnn_hw.engines.stimuli import Stimuli
from apnn_hw.loop.linear import Linearization, fed_states
from apnn_hw.netlist import Netlist
from apnn_hw.theory.spectra import DENSE_SIZE
from apnn_hw.theory.training import RANK_TOLERANCE

__all__ = ["ideal_answers", "recalls_library_exactly", "steady_states", "stored_patterns"]

_SAME = 1e-9


def ideal_answers(netlist: Netlist, clamps: Floats) -> Floats:
    """Where the ideal network comes to rest for each row of clamps, in which NaN is an open switch.

    That of a netlist with an `[origin]` is the origin, whose hidden neurons may be others.
    """
    if netlist.spec.origin is None:
        return steady_states(netlist.ideal.circuit, clamps)
    origin, visible = netlist.origin.circuit, netlist.circuit.visible
    given = np.full((len(clamps), origin.size), np.nan)
    given[:, origin.visible] = clamps[:, visible]
    answers = clamps.copy() if visible.all() else steady_states(netlist.ideal.circuit, clamps)
    answers[:, visible] = steady_states(origin, given)[:, origin.visible]
    return answers


def recalls_library_exactly(netlist: Netlist) -> bool:
    """Whether training alone shows that the ideal network's answers to its library are that."""
    spec = netlist.spec
    return (
        spec.origin is None
        and spec.library.rank_tolerance <= RANK_TOLERANCE
        and not any(group.ridge or group.is_homogeneous for group in netlist.trained)
        and all(
            layer.kind == "floating"
            and len(spec.layers[layer.name].projection_sources) == len(layer.blocks) > 0
            and not (layer.linearity.any() or np.any(spec.layers[layer.name].bias))
            for layer in netlist.circuit.looped_layers
        )
    )


def stored_patterns(netlist: Netlist, clamps: Floats) -> Floats:
    """The pattern of the library that each row of clamps singles out; NaN where there is none."""
    library, found = netlist.library.patterns, np.full(clamps.shape, np.nan)
    clamps = clamps[:, netlist.circuit.visible]
    closed = ~np.isnan(clamps)
    peaks = np.maximum(-library.min(axis=0, initial=0), library.max(axis=0, initial=0))
    # A random projection picks the one candidate, so the cost does not grow as runs × patterns.
    direction = np.random.default_rng(0).uniform(1, 2, (library.shape[1],))
    for runs in alike(closed) if len(library) else ():
        columns = closed[runs[0]]
        given, keys = clamps[runs][:, columns], library @ (direction * columns)
        order = np.argsort(keys)
        close = _SAME * peaks[columns].max(initial=0)
        slack, wanted = close * direction[columns].sum(), given @ direction[columns]
        low = np.searchsorted(keys[order], wanted - slack, "left")
        high = np.searchsorted(keys[order], wanted + slack, "right")
        first, last = order[np.minimum(low, len(order) - 1)], order[high - 1]
        apart = np.abs(library[first][:, columns] - given).max(axis=1, initial=0)
        matches = (low < high) & (apart <= close)
        matches &= np.abs(library[first] - library[last]).max(axis=1) <= close
        found[runs[matches]] = netlist.library.ideal_rows(first[matches])
    return found


def steady_states(circuit: Circuit, clamps: Floats) -> Floats:
    """Where each row of clamps brings a circuit, if nothing in its loop is rounded or noisy.

    A linear loop is solved. Any other is simulated, and gives NaN where it does not settle.
    """
    fed, looped = fed_states(circuit, clamps), int((~circuit.feed_forward).sum())
    is_large_and_sparse = looped > DENSE_SIZE and 4 * circuit.links < looped**2
    if not (circuit.loop_linearity or is_large_and_sparse):
        return Linearization(circuit).steady_states(fed, ~np.isnan(clamps))
    calm = circuit.with_layers(
        lambda k: k.as_input() if circuit.feed_forward[k.start] else k.noiseless().unrounded()
    )
    stimuli = Stimuli.of_clamps(calm, fed)
    ending = OutcomeDetector(CompiledEngine(calm, stimuli), tolerance=1e-10).run_to_the_end(stimuli)
    return np.where((ending.outcome == Outcome.SETTLED)[:, None], ending.states[:, -1], np.nan)
