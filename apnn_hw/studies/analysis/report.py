"""What a netlist will do, worked out from its library and weights."""

from typing import Any

from apnn_hw.netlist import Netlist
from apnn_hw.progress import Progress, shows_progress
from apnn_hw.studies.analysis import figures
from apnn_hw.studies.analysis.advice import AllFigures, advice
from apnn_hw.studies.analysis.bursts import longest_burst
from apnn_hw.studies.analysis.subject import Subject
from apnn_hw.studies.timing.verdict import timing_analysis

__all__ = ["Analysis", "analyze"]


class Analysis(AllFigures):
    advice: list[str]


@shows_progress
def analyze(netlist: Netlist, stimuli: Any = None, *, progress: Progress = None) -> Analysis:
    """What `apnn-hw analyze --json` prints; `docs/reference/analysis.md` explains each figure.

    `stimuli` say which floating neurons are clamped. The slowest set of clamps is reported.
    """
    timing = timing_analysis(netlist, stimuli)
    subject, circuit = Subject(netlist, stimuli), netlist.circuit
    found = AllFigures(
        netlist=netlist.name,
        neurons=circuit.size,
        clamped_neurons=int(subject.built.clamped.sum()),
        free_neurons=int(subject.built.free.sum()),
        clamp_masks=subject.masks,
        clamp_masks_analyzed=subject.masks_analyzed,
        **figures.link_counts_of(circuit),
        **figures.capacity_of(subject),
        **figures.convergence_of(subject),
        **figures.word_lengths_of(subject),
        longest_burst=longest_burst(netlist),
        folded=figures.folded_form_of(subject),
        formats={layer.name: layer.formats for layer in circuit},
        notes=list(circuit.notes),
        **timing,
    )
    return Analysis(**found, advice=advice(netlist, found))
