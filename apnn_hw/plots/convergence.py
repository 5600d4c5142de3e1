"""Convergence against the rate that theory predicts, and the spectrum that sets that rate."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from apnn_hw.engines import read_stimuli, simulate
from apnn_hw.engines.reference import steady_states
from apnn_hw.errors import InputError
from apnn_hw.plots.request import Request
from apnn_hw.plots.style import COLOURS, GREY, as_text, new_figure, styled
from apnn_hw.studies.analysis.subject import Subject
from apnn_hw.theory import spectra

__all__ = ["draw_convergence", "draw_spectrum"]

_MOST_RUNS = 32
_SAMPLES = 300
_FLOOR, _CEILING = 1e-16, 1e16


@styled
def draw_convergence(request: Request) -> Figure:
    netlist, circuit = request.netlist, request.netlist.circuit
    stimuli = read_stimuli(netlist, request.stimuli)[:_MOST_RUNS]
    result = simulate(netlist, stimuli, until=request.until)
    radius = Subject(netlist, stimuli).built.radius
    start_ps, cycle_ps = int(stimuli.last_ps.max()), circuit.cycle_ps
    last = max((int(result.end_ps.max()) - start_ps) // cycle_ps, 4)
    cycles = np.unique(np.linspace(0, last, _SAMPLES).astype(np.int64))
    # Edge M's result is in its register just before edge M + 1.
    states = result.sample(start_ps + (cycles + 1) * cycle_ps - 1)
    answers = steady_states(netlist.ideal.circuit, result.clamps)
    with np.errstate(all="ignore"):
        errors = np.where(result.free[:, None], np.abs(states - answers[:, None]), 0).max(axis=2)
        errors = np.clip(errors, _FLOOR, _CEILING)
        predicted = np.clip(errors[:, 0].max() * radius ** cycles.astype(float), _FLOOR, _CEILING)

    figure = new_figure(5.5, 3.6)
    axes = figure.subplots()
    axes.set_yscale("log")
    axes.plot(cycles, errors.T, color=COLOURS[0], alpha=0.25, linewidth=0.7)
    axes.plot(cycles, errors.max(axis=0), color=COLOURS[0], label=f"worst of {len(result)} runs")
    step = max(layer.state_format.step * (layer.kind == "floating") for layer in circuit)
    if step and spectra.is_stable(radius):
        band = step * spectra.dead_band_lsb(radius)
        axes.axhline(band, color=GREY, linestyle=":", label="predicted dead band")
    # A run that starts on its answer has only round-off, which would squash all the others.
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, errors.max(axis=0).min() / 100), min(high, 3 * axes.dataLim.ymax))
    axes.plot(cycles, predicted, "--", color=COLOURS[1], label=f"predicted rate, ρ = {radius:.4f}")
    axes.set(
        title=as_text(netlist.name),
        xlabel="clock cycles",
        ylabel="distance from the ideal",
    )
    axes.legend()
    return figure


@styled
def draw_spectrum(request: Request) -> Figure:
    subject = Subject(request.netlist, request.stimuli)
    if not 0 < (size := subject.built.moving.sum()) <= spectra.DENSE_SIZE:
        raise InputError(
            f"a spectrum is drawn for 1 to {spectra.DENSE_SIZE:,} free neurons, and there are "
            f"{size:,}; `analyze` gives the spectral radius of any number"
        )
    figure = new_figure(7.4, 3.4)
    ranked, plane = figure.subplots(1, 2, width_ratios=[4, 3])
    for part, name, style in (
        (subject.unquantized, "in float", {"marker": "o", "markerfacecolor": "none"}),
        (subject.built, "as built", {"marker": "x"}),
    ):
        values = spectra.eigenvalues(part.t4)
        magnitudes = np.sort(np.abs(values))[::-1]
        marks = {"linestyle": "", "markersize": 5 if size < 100 else 3, **style}
        label = f"{name}, ρ = {magnitudes[0]:.4f}"
        ranked.plot(np.arange(1, size + 1), magnitudes, label=label, **marks)
        plane.plot(values.real, values.imag, **marks)
    ranked.axhline(1, color=GREY, linestyle=":")
    ranked.set(
        title=f"{as_text(request.netlist.name)}: eigenvalues of T4",
        xlabel="rank",
        ylabel="magnitude",
    )
    ranked.locator_params("x", integer=True)
    ranked.legend(loc="center right")
    plane.add_patch(Circle((0, 0), 1, fill=False, color=GREY, linestyle=":"))
    plane.set(title="stable inside the circle", xlabel="real", ylabel="imaginary", aspect="equal")
    return figure
