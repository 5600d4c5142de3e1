"""Figures of analog circuits: transients, yield against each effect, and equivalent bits."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from apnn_hw.engines import simulate
from apnn_hw.engines.stimuli import read_stimuli
from apnn_hw.errors import InputError
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.defaults import layer_uses
from apnn_hw.plots.request import Request
from apnn_hw.plots.style import COLOURS, GREY, as_text, ink, new_figure, styled, time_axis
from apnn_hw.studies.chips.budget import WORD_LENGTHS, budget_rows, fixed_point_errors
from apnn_hw.studies.chips.chip_test import ChipTest
from apnn_hw.studies.chips.effects import SCALABLE, effects_of, with_effects
from apnn_hw.studies.chips.lots import Lot
from apnn_hw.workers.pool import Pool

__all__ = ["draw_equivalent_bits", "draw_transient", "draw_yield", "yield_curve"]

_SAMPLES = 400
_CHIPS = 40
_FACTORS = 2.0 ** np.arange(-4, 5)
_TRIAL_EFFECTS = {"mismatch": 0.01, "gain_error": 0.01, "offset": 0.001, "leakage": 0.001}
_MARKERS = "osD^v<>"


@styled
def draw_transient(request: Request) -> Figure:
    """One run's outputs on their way to the right answer, and its error."""
    netlist, circuit = request.netlist, request.netlist.circuit
    run = read_stimuli(netlist, request.stimuli).row(request.row)
    result = simulate(netlist, run, until=request.until)
    end_ps = int(result.end_ps[0])
    if request.until is None:
        end_ps = min(end_ps, int(run.last_ps[0] + 3 * result.settling_time_ps[0]))
    times_ps = np.linspace(0, max(end_ps, 2 * circuit.cycle_ps), _SAMPLES).astype(np.int64)
    states = result.sample(times_ps)
    unit_ps, unit = time_axis(times_ps[-1])
    times, right = times_ps / unit_ps, result.reference[0]

    figure = new_figure(7.5, 3.2)
    values, errors = figure.subplots(1, 2, width_ratios=[3, 2])
    shown = np.flatnonzero(circuit.select(request.neurons) if request.neurons else result.free[0])
    shown = shown if len(shown) else np.arange(circuit.size)
    if not request.neurons:
        # A few that span the range of answers say more than all of them on top of each other.
        ranks = np.linspace(0, len(shown) - 1, min(len(shown), 6)).astype(int)
        shown = shown[np.argsort(-right[shown], kind="stable")[ranks]]
    for neuron in shown:
        (line,) = values.plot(times, states[0, :, neuron], label=as_text(circuit.names[neuron]))
        values.axhline(right[neuron], color=line.get_color(), linestyle=":", linewidth=0.8)
    values.set(xlabel=f"time ({unit})", ylabel="output", title="Outputs; right answers are dotted")
    if len(shown) <= len(COLOURS):
        values.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)

    errors.plot(times, result.error_of(states)[0], label=f"chip {netlist.spec.chip}")
    if effects_of(netlist):
        clean = simulate(with_effects(netlist, []), run, until=0).sample(times_ps)
        errors.plot(times, result.error_of(clean)[0], "--", color=GREY, label="no effects")
        errors.legend()
    if (result.error_of(states) > 0).any():
        errors.set_yscale("log", nonpositive="mask")
    errors.set(xlabel=f"time ({unit})", ylabel="rms error", title=f"Run {request.row}")
    return figure


def _with_something_to_vary(netlist: Netlist) -> tuple[Netlist, str]:
    """A netlist with no effect to scale is tried with common ones. The text is for the title."""
    if SCALABLE.keys() & effects_of(netlist):
        return netlist, as_text(netlist.name)
    edit = netlist.edit()
    for layer in netlist.circuit.looped_layers:
        if layer_uses(netlist.document, layer.name, "analog"):
            analog = (edit.written(layer.name, "analog") or {}) | _TRIAL_EFFECTS
            edit.set(layer.name, accumulator_format=None, lanes=None, analog=analog)
    tried = edit.done()
    if not SCALABLE.keys() & effects_of(tried):
        raise InputError("there is no floating layer; set analog effects, such as analog.mismatch")
    return tried, f"{as_text(netlist.name)} with trial effects"


def _label(netlist: Netlist, effect: str) -> str:
    """The effect's name, with its value where one number gives it."""
    specs = [layer.analog for layer in netlist.spec.layers.values() if layer.analog]
    keys = [key for key in SCALABLE.get(effect, ()) if key == effect]
    values = {getattr(spec, key) for spec in specs for key in keys} - {0}
    return effect.replace("_", " ") + (f" {values.pop():.3g}" if len(values) == 1 else "")


def yield_curve(
    axes: Axes, x: Sequence[float], lots: Sequence[Lot], label: str, series: int
) -> None:
    """Each lot's yield, in a band that is its confidence interval."""
    colour, marker = COLOURS[series % len(COLOURS)], _MARKERS[series % len(_MARKERS)]
    style = "-" if series < len(COLOURS) else "--"
    shares = [lot.passed.mean() for lot in lots]
    axes.plot(x, shares, style, color=colour, marker=marker, markersize=3.5, label=label)
    low, high = np.transpose([lot.interval for lot in lots])
    axes.fill_between(x, low, high, color=colour, alpha=0.12, linewidth=0)
    axes.set(xscale="log", ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


@styled
def draw_yield(request: Request) -> Figure:
    """Yield as each effect, alone, is scaled up and down from the netlist's value."""
    netlist, name = _with_something_to_vary(request.netlist)
    trial = ChipTest.of(netlist, request.stimuli, request.until, request.max_error)
    figure = new_figure(7.0, 3.6)
    axes = figure.subplots()
    with Pool() as pool:
        for series, effect in enumerate(e for e in effects_of(netlist) if e in SCALABLE):
            scaled = [with_effects(netlist, [effect], factor) for factor in _FACTORS.tolist()]
            lots = trial.lots(scaled, _CHIPS, pool)
            yield_curve(axes, _FACTORS.tolist(), lots, _label(netlist, effect), series)
    axes.axvline(1, color=GREY, linestyle=":", linewidth=0.8)
    axes.set_xticks(_FACTORS, [f"{f:g}" if f >= 1 else f"1/{1 / f:g}" for f in _FACTORS])
    axes.minorticks_off()
    axes.set(
        xlabel="effect, as a multiple of its stated value",
        ylabel=f"yield at an rms error of {request.max_error:g}",
        title=f"Yield of {name} ({_CHIPS} chips a point, 95% intervals)",
    )
    figure.legend(loc="outside right center", title="each effect alone")
    return figure


@styled
def draw_equivalent_bits(request: Request) -> Figure:
    """Each effect's median error, placed on the curve of fixed point's error by word length."""
    netlist, name = request.netlist, as_text(request.netlist.name)
    if not effects_of(netlist):
        netlist, name = _with_something_to_vary(netlist)
    trial = ChipTest.of(netlist, request.stimuli, request.until, request.max_error)
    with Pool() as pool:
        curve = fixed_point_errors(netlist, trial, pool)
        rows = budget_rows(netlist, trial, pool, curve, _CHIPS)[1:]
    figure = new_figure(7.0, 3.8)
    axes = figure.subplots()
    axes.plot(WORD_LENGTHS, curve, ".-", color=GREY, label="fixed point")
    axes.axhline(request.max_error, color=GREY, linestyle=":", linewidth=0.8, label="error limit")
    for series, row in enumerate(sorted(rows, key=lambda row: -row.rms_error)):
        bits, error, together = row.equivalent_bits, row.rms_error, row.effect == "all"
        worth = "unstable" if error == np.inf else f"{bits:.1f} bits" if bits > 0 else "off scale"
        axes.plot(
            bits,
            error,
            "*" if together else _MARKERS[series % len(_MARKERS)],
            color=ink() if together else COLOURS[series % (len(COLOURS) - 1)],
            markersize=11 if together else 6,
            label=f"{'all together' if together else _label(netlist, row.effect)}: {worth}",
        )
    if (curve > 0).any():
        axes.set_yscale("log", nonpositive="mask")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(
        xlabel="bits in each state and weight",
        ylabel="rms error",
        title=f"Equivalent bits of {name} (median of {_CHIPS} chips)",
    )
    figure.legend(loc="outside right center")
    return figure
