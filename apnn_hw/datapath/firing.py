"""A firing: sum, function, store. Also the clamp switch, and a pass over a batch with no time."""

from dataclasses import replace
from typing import Any

import numpy as np

from apnn_hw.arithmetic.draws import Purpose
from apnn_hw.arithmetic.elementwise import clip, rint, where
from apnn_hw.arithmetic.functions import Function, apply_function
from apnn_hw.arithmetic.rounding import Rounding, fit_code, round_code, round_constant
from apnn_hw.arrays import Floats
from apnn_hw.circuit import Circuit, Layer
from apnn_hw.datapath.analog import charge_nodes, with_nonlinearity
from apnn_hw.datapath.context import (
    count_overflows,
    has_usual_modes,
    is_closed,
    is_firing,
    modes_of,
    round_by_mode,
)
from apnn_hw.datapath.jit import entry, inlined, subroutine
from apnn_hw.datapath.layout import Datapath, Site
from apnn_hw.datapath.plan import Banking, Plan
from apnn_hw.datapath.shared import Record, each_run, tail, width_of
from apnn_hw.datapath.sums import sum_bank
from apnn_hw.datapath.vectors import Vector

__all__ = ["RUNS_PER_VECTOR", "evaluate", "fire", "fire_one_bank", "move_switch", "reset_neuron"]

RUNS_PER_VECTOR = 16
"""Runs that are simulated side by side where they share a schedule."""


@subroutine
def fire(dp: Datapath, bank: Record, elapsed_ps: int, rehoist: bool, results: Any) -> None:
    """Fire a bank at `dp.now_ps`, and leave each PE's result in its row of `results`."""
    layer = dp.layers[bank.layer]
    sum_bank(dp, bank, rehoist)
    if layer.analog:
        charge_nodes(dp, bank, elapsed_ps)
    if layer.has_function:
        for pe in range(bank.size):
            dp.sums[pe] = _function_of(dp, bank, pe)
    if layer.box_relaxation != 1.0 or layer.clamp_relaxation != 1.0:
        for pe in range(bank.size):
            dp.sums[pe] = _relaxed(dp, layer, dp.pes[bank.first_pe + pe], dp.sums[pe])
    if layer.adc_nonlinearity:
        for pe in range(bank.size):
            dp.sums[pe] = with_nonlinearity(dp.sums[pe], layer.state, layer.adc_nonlinearity)
    if has_usual_modes(dp, layer) and not layer.residual_levels:
        _store(dp, bank, results, True)
    else:
        _store(dp, bank, results, False)
    if layer.momentum:
        _remember(dp, bank, results)


@subroutine
def _remember(dp: Datapath, bank: Record, results: Any) -> None:
    """Keep what momentum needs: each PE's last result, and how far that moved."""
    for pe in range(bank.size):
        neuron = dp.pes[bank.first_pe + pe].neuron
        firing, latest = is_firing(dp, dp.layers[bank.layer], neuron), dp.latest[neuron]
        dp.velocities[neuron] = where(firing, results[pe] - latest, dp.velocities[neuron])
        dp.latest[neuron] = where(firing, results[pe], latest)


@subroutine
def _function_of(dp: Datapath, bank: Record, pe: int) -> Vector:
    layer, record, total = dp.layers[bank.layer], dp.pes[bank.first_pe + pe], dp.sums[pe]
    address, state, values = layer.address, layer.state, each_run(dp.sums, pe)
    if record.function == Function.IDENTITY:
        return total
    if record.function == Function.CURVE and address.step == 0.0:
        for place in range(width_of(dp)):
            values[place] = _on_curve(tail(dp.entries, record.table_origin), values[place])
    elif record.function == Function.SIGN or address.step == 0.0:
        for place in range(width_of(dp)):
            values[place] = apply_function(record.function, values[place])
    else:
        purpose = Purpose.ROUND_ADDRESS.value
        wanted = round_by_mode(dp, total / address.step, layer.rounding, record.neuron, purpose)
        dp.sums[pe] = clip(wanted, address.lowest, address.highest)
        if dp.counting:
            missed = where(dp.sums[pe] != wanted, 1.0, 0.0)
            count_overflows(dp, bank, pe, Site.TABLE_ADDRESSES.value, missed)
        for place in range(width_of(dp)):
            values[place] = dp.entries[record.table_origin + int(values[place])]
    if state.step == 0.0:
        return dp.sums[pe]
    constant = round_constant(dp.sums[pe], state.step, state.lowest, state.highest)
    if dp.counting:
        saturated = where(rint(dp.sums[pe] / state.step) * state.step != constant, 1.0, 0.0)
        count_overflows(dp, bank, pe, Site.STATES.value, saturated)
    return constant


@inlined
def _on_curve(points: Any, total: float) -> float:
    """`points` holds how many there are, then their sums, and then their values."""
    count = int(points[0])
    below, above, values = 1, count, tail(points, count)
    while above - below > 1:
        middle = (below + above) >> 1
        below, above = (middle, above) if points[middle] <= total else (below, middle)
    share = min(max((total - points[below]) / (points[above] - points[below]), 0.0), 1.0)
    value: float = values[below] + share * (values[above] - values[below])
    return value


@inlined
def _relaxed(dp: Datapath, layer: Record, pe: Record, value: Vector) -> Vector:
    """u + λ (c − u), where c is u clipped to the box, and then the stimulus."""
    if layer.box_relaxation != 1.0:
        value += layer.box_relaxation * (clip(value, pe.box_low, pe.box_high) - value)
    if layer.clamp_relaxation != 1.0:
        pulled = value + layer.clamp_relaxation * (dp.clamps[pe.neuron] - value)
        value = where(is_closed(dp, pe.neuron), pulled, value)
    return value


@inlined
def _store(dp: Datapath, bank: Record, results: Any, is_usual: bool) -> None:
    """Round to the state's fraction bits, clip to the box, and apply the overflow mode."""
    layer, sums, pes = dp.layers[bank.layer], dp.sums, tail(dp.pes, bank.first_pe)
    boxed = layer.box_relaxation == 1.0 and layer.has_box
    step, lowest, highest = layer.state.step, layer.state.lowest, layer.state.highest
    if step == 0.0:
        for pe in range(bank.size):
            results[pe] = clip(sums[pe], pes[pe].box_low, pes[pe].box_high) if boxed else sums[pe]
        return
    rounding, overflow = modes_of(layer, is_usual)
    carries, counting = not is_usual and layer.residual_levels > 0, not is_usual and dp.counting > 0
    per_step = 1.0 / step
    for pe in range(bank.size):
        code = sums[pe] * per_step
        if carries:
            code = _round_and_carry(dp, layer, pes[pe].neuron, code)
        else:
            code = round_by_mode(dp, code, rounding, pes[pe].neuron, Purpose.ROUND_STATE.value)
        if boxed:
            code = clip(code, pes[pe].box_low * per_step, pes[pe].box_high * per_step)
        fitted = fit_code(code, lowest, highest, overflow)
        if counting:
            count_overflows(dp, bank, pe, Site.STATES.value, where(fitted != code, 1.0, 0.0))
        results[pe] = fitted * step


@subroutine
def _round_and_carry(dp: Datapath, layer: Record, neuron: int, code: Vector) -> Vector:
    """Add the kept residual, round to the residual's bits, store `half_up`, and keep the rest."""
    levels, kept = layer.residual_levels, dp.residuals[neuron]
    fine = rint((code + kept) * levels) * (1.0 / levels)
    stored = round_code(fine, Rounding.HALF_UP.value)
    dp.residuals[neuron] = where(is_firing(dp, layer, neuron), fine - stored, kept)
    return stored


@inlined
def reset_neuron(dp: Datapath, layer: Record, neuron: int, value: Vector, runs: Vector) -> None:
    """In some runs, make a PE's inner state that of a register just loaded with `value`."""
    if layer.analog:
        dp.nodes[neuron] = where(runs, value, dp.nodes[neuron])
    if layer.has_slow_amplifiers:
        dp.leads[neuron] = where(runs, 0.0, dp.leads[neuron])
    if layer.residual_levels:
        dp.residuals[neuron] = where(runs, 0.0, dp.residuals[neuron])
    if layer.momentum:
        dp.latest[neuron] = where(runs, value, dp.latest[neuron])
        dp.velocities[neuron] = where(runs, 0.0, dp.velocities[neuron])


@inlined
def move_switch(dp: Datapath, layer: Record, neuron: int, stimulus: Vector) -> Any:
    """Set a clamp switch; NaN opens it. Return the runs that close or change, and that open."""
    state, before = layer.state, dp.clamps[neuron]
    closed = stimulus == stimulus
    if state.step:
        constant = round_constant(stimulus, state.step, state.lowest, state.highest)
        stimulus = where(closed, constant, stimulus)
    closing, opening = closed & (stimulus != before), ~closed & (before == before)
    dp.clamps[neuron] = stimulus
    reset_neuron(dp, layer, neuron, stimulus, closing & layer.clamp_loads_register)
    return closing, opening


@entry
def fire_one_bank(dp: Datapath, bank: int, now_ps: int, elapsed_ps: int) -> None:
    dp.now_ps = now_ps
    fire(dp, dp.banks[bank], elapsed_ps, True, dp.sums)


def evaluate(circuit: Circuit, layer: Layer, states: Floats) -> Floats:
    """Where a layer comes to rest for each row of register values, with no noise or clamp."""
    calm = replace(layer.noiseless(), pe=layer.pe.noiseless().at_rest(), momentum=0.0)
    circuit = circuit.with_layers(lambda other: calm if other is layer else other)
    firing = np.zeros(circuit.size, bool)
    firing[layer.span] = True
    plan = Plan(circuit, firing, Banking.ALL, RUNS_PER_VECTOR)
    dp = plan.datapath(circuit.size, plan.port_sources)
    dp.clamps[:] = np.nan
    results = np.empty((len(states), layer.size))
    for first in range(0, len(states), RUNS_PER_VECTOR):
        tile = states[first : first + RUNS_PER_VECTOR]
        dp.values[:, : len(tile)] = tile.T
        dp.residuals[:] = 0.0
        fire_one_bank(dp, 0, 0, 0)
        results[first : first + RUNS_PER_VECTOR] = dp.sums[: layer.size, : len(tile)].T
    return results + 0.0
