"""The figures of an analysis, by subject. `docs/reference/analysis.md` says what each means."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from apnn_hw.arithmetic import AutomaticFormat, Rounding
from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.circuit import Circuit, Linearity
from apnn_hw.loop.linear import Loop
from apnn_hw.reports import Report
from apnn_hw.studies.analysis.subject import Subject
from apnn_hw.theory import spectra
from apnn_hw.theory.measures import rms_error
from apnn_hw.theory.training import rank

__all__ = [
    "Capacity",
    "Convergence",
    "Folded",
    "Links",
    "WordLengths",
    "capacity_of",
    "convergence_of",
    "folded_form_of",
    "link_counts_of",
    "word_lengths_of",
]

_TOLERANCE = 1e-6


class Links(Report):
    links: int
    unity_links: int
    largest_fan_in: int
    links_by_block: dict[str, dict[str, int]]


def link_counts_of(circuit: Circuit) -> Links:
    fed = [layer for layer in circuit if layer.blocks]
    return Links(
        links=circuit.links,
        unity_links=sum(len(block) for layer in fed for block in layer.blocks if block.unity),
        largest_fan_in=max(int(layer.fan_in.max()) for layer in circuit),
        links_by_block={k.name: {block.source: len(block) for block in k.blocks} for k in fed},
    )


class Capacity(Report):
    patterns: int
    rank: int | None = None
    clamped_rank: int | None = None
    capacity: int | None = None
    capacity_used: float | None = None
    condition_number: float | None = None


def capacity_of(subject: Subject) -> Capacity:
    """For the trained layers that are nearest to their capacity, or else the whole circuit."""
    netlist, free = subject.netlist, subject.built.free
    library, tolerance = netlist.library.stored, netlist.spec.library.rank_tolerance
    if not len(library):
        return Capacity(patterns=0)

    def of(neurons: Ints, own: Bools, full_rank: int) -> Capacity:
        known = library[:, neurons[~(own & free[neurons])]]
        strengths = np.linalg.svd(known, compute_uv=False) if known.size else np.zeros(1)
        kept, capacity = strengths[strengths > tolerance * strengths[0]], known.shape[1]
        # Past capacity, the rank can no longer count the patterns.
        stored = full_rank if len(kept) >= full_rank else len(library)
        return Capacity(
            patterns=len(library),
            rank=full_rank,
            clamped_rank=len(kept),
            capacity=capacity,
            capacity_used=stored / capacity if capacity else math.inf,
            condition_number=float(kept[0] / kept[-1]) if len(kept) else math.inf,
        )

    if not netlist.trained:
        neurons = np.flatnonzero(subject.built.clamped | free)
        return of(neurons, free[neurons], rank(library[:, neurons], tolerance))
    groups = (of(group.neurons, group.floating, group.rank) for group in netlist.trained)
    return max(groups, key=lambda each: (each.rank != each.clamped_rank, each.capacity_used))


class Convergence(Report):
    is_linear: bool
    relaxation: dict[str, float]
    momentum: dict[str, float]
    spectral_radius: float
    spectral_radius_unquantized: float
    abs_spectral_radius: float
    time_constant_iterations: float
    predicted_iterations: float
    noise_gain: float
    one_step_suffices: bool
    one_step_sign_agreement: float | None


def convergence_of(subject: Subject) -> Convergence:
    built, ideal, starts = subject.built, subject.unquantized, subject.starts
    # With no stimuli, each neuron starts with an error of 1.
    errors = (starts - subject.answers if len(starts) else np.ones((1, len(ideal.moving)))).T
    outputs, agreement = subject.netlist.library.ideal[:, built.free], None
    if outputs.size and (np.abs(outputs) == 1).all() and len(starts):
        signs_agree = (built.step(starts) >= 0) == (subject.answers[:, built.moving] >= 0)
        agreement = float(signs_agree.all(axis=1).mean())
    values_kept = 1 + (ideal.transition.shape != ideal.t4.shape)
    return Convergence(
        is_linear=not subject.circuit.loop_linearity,
        relaxation={k.name: k.relaxation for k in subject.circuit if k.kind == "floating"},
        momentum={k.name: k.momentum for k in subject.circuit if k.kind == "floating"},
        spectral_radius=built.radius,
        spectral_radius_unquantized=ideal.radius,
        abs_spectral_radius=spectra.spectral_radius(abs(built.t4)),  # type: ignore[arg-type]
        time_constant_iterations=spectra.time_constant(built.radius),
        predicted_iterations=spectra.iterations_to(
            _TOLERANCE,
            ideal.transition,
            ideal.radius,
            np.tile(errors[ideal.moving], (values_kept, 1)),
        ),
        noise_gain=built.noise_gain,
        one_step_suffices=not spectra.largest_entry(built.transition) or agreement == 1,
        one_step_sign_agreement=agreement,
    )


class WordLengths(Report):
    largest_answer: float | None
    weight_rms_error: float | None
    dead_band_lsb: float | None
    dead_band_bound_lsb: float | None
    dead_band: float | None
    accumulator_bits: int | None
    safe_accumulator_formats: dict[str, str]


def word_lengths_of(subject: Subject) -> WordLengths:
    loop, circuit = subject.built, subject.circuit
    coarsest = max(circuit.looped_layers or circuit, key=lambda layer: layer.state_format.step)
    step, rounding = coarsest.state_format.step, coarsest.rounding
    estimate = bound = None
    if step and not coarsest.residual_bits and rounding != Rounding.STOCHASTIC:
        # Rounding one way errs by up to a whole LSB, and not a half.
        factor = 1 + (rounding in (Rounding.FLOOR, Rounding.CEIL, Rounding.ZERO))
        estimate = factor * spectra.dead_band_lsb(loop.stalling_radius)
        bound = factor * spectra.dead_band_bound_lsb(loop.t4)
    sums = {k.name: reach.format for k in circuit if k.blocks and (reach := circuit.sum_range(k))}
    largest = float(np.abs(subject.answers[:, loop.free]).max(initial=0))
    return WordLengths(
        largest_answer=largest if len(subject.starts) else None,
        weight_rms_error=_error_of(subject, loop, subject.rest_of(loop, circuit)),
        dead_band_lsb=estimate,
        dead_band_bound_lsb=bound,
        dead_band=estimate and estimate * step,
        accumulator_bits=max((format.bits for format in sums.values()), default=None),
        safe_accumulator_formats={name: str(format) for name, format in sums.items()},
    )


def _error_of(subject: Subject, loop: Loop, rests: Floats) -> float | None:
    """How far a loop's steady states are from the ideal network's."""
    if not rests[:, loop.free].size:
        return None
    is_stable = spectra.is_stable(loop.radius)
    return rms_error(rests, subject.answers, loop.free) if is_stable else math.inf


class Folded(Report):
    links: int
    iterations: int = 1
    weight_format: str
    largest_weight: float
    weight_rms_error: float | None
    noise_gain: float


def folded_form_of(subject: Subject) -> Folded | None:
    """The circuit that stores W in words as long as the longest of these; None if there is none."""
    loop, circuit = subject.unquantized, subject.circuit
    is_dense = isinstance(loop.t3, np.ndarray) and isinstance(loop.t4, np.ndarray)
    can_fold = circuit.loop_linearity < Linearity.CURVED and spectra.is_stable(loop.radius)
    if not (is_dense and can_fold and loop.t3.size and subject.built.stalling_radius):
        return None
    blocks = [block for k in circuit.looped_layers for block in k.blocks if not block.unity]
    weights: Any = loop.steady_weights.copy()
    format = None
    if blocks and all(block.is_fixed for block in blocks):
        format = AutomaticFormat(True, max(f.bits for block in blocks for f in set(block.formats)))
        sources = circuit.layer_of[loop.clamped]
        for source in set(sources.tolist()):
            block = weights[:, sources == source]
            weights[:, sources == source] = format.resolve(block).convert(block)
    folded = replace(loop.folded(), t3=weights)
    kept = sum(len(b) for k in circuit if circuit.feed_forward[k.start] for b in k.blocks)
    return Folded(
        links=kept + int(np.count_nonzero(weights)),
        weight_format=str(format or "float"),
        largest_weight=spectra.largest_entry(weights),
        weight_rms_error=_error_of(subject, folded, folded.steady_states(subject.starts)),
        noise_gain=folded.noise_gain,
    )
