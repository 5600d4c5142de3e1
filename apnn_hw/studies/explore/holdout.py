"""Which rows may steer a search, and which are put aside for the figures that it reports."""

from dataclasses import dataclass, replace

import numpy as np

from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.authoring.patterns import Mapped
from apnn_hw.engines.reference import ideal_answers
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.mapping import NO_CLASS, column_map
from apnn_hw.studies.measures.total_error import Workload

__all__ = ["LabelledRows", "parts_of_stimuli", "split_rows"]

_FEWEST_TO_SPLIT = 64
_ROWS_FOR_EACH_CLAMP = 4
_BLENDS = 1024
_OWN_SHARE, _PARTNER_SHARE = 0.8, 0.6
"""Their squares add up to 1, so blends vary as much as their class does."""
_NUDGE = 0.05
"""Of each column's spread. A blend whose class changes this near to it is left out."""


@dataclass(frozen=True)
class LabelledRows:
    """A classifier's labelled rows, beyond its library."""

    steering: Mapped | None = None
    untouched: Mapped | None = None
    blended: Mapped | None = None
    """Many rows that are made from the library's and the steering ones."""


def split_rows(
    netlist: Netlist, test: Mapped | None, min_accuracy: float | None, *, has_stimuli: bool
) -> tuple[Netlist, LabelledRows]:
    """The netlist to search from, and its rows. Every second test row is put aside.

    With no test rows, a third of a library that is fitted by ridge stands in for them.
    """
    steers = min_accuracy is not None
    is_fitted = any(group.ridge for group in netlist.trained) and not (
        has_stimuli or netlist.has_stimulus
    )
    if test is None and steers and is_fitted and len(netlist.patterns) >= _FEWEST_TO_SPLIT:
        aside = np.random.default_rng(0).permutation(len(netlist.patterns)) % 3 == 0
        floating = netlist.circuit.mask("floating")[netlist.circuit.visible]
        test = Mapped(netlist.patterns[aside], np.where(floating, np.nan, netlist.patterns[aside]))
        netlist = netlist.set({"library.patterns": netlist.patterns[~aside]})
    if test is None or not steers or len(test.patterns) < 2:
        return netlist, LabelledRows(untouched=test)
    steering, untouched = (Mapped(test.patterns[k::2], test.stimuli[k::2]) for k in range(2))
    return netlist, LabelledRows(
        steering, untouched, _blended(netlist, steering, min_accuracy or 0)
    )


def _blended(netlist: Netlist, steering: Mapped, min_accuracy: float) -> Mapped | None:
    """Blends of two rows of one class, with its spread, that the ideal network is sure of.

    Among hundreds of designs, some pass a few dozen rows by luck, and none passes a thousand. An
    ideal network that misses the limit itself is no guide, and gives no rows.
    """
    mapping, random = column_map(netlist), np.random.default_rng(0)
    is_given = netlist.circuit.mask("input")[netlist.circuit.visible]
    rows = np.vstack([netlist.patterns, steering.patterns])
    classes = mapping.class_numbers(rows)
    rows, classes = rows[classes != NO_CLASS], classes[classes != NO_CLASS]

    def are_right(patterns: Floats, classes: Ints) -> Bools:
        clamps = np.full((len(patterns), netlist.circuit.size), np.nan)
        clamps[:, netlist.circuit.visible] = np.where(is_given, patterns, np.nan)
        answers = ideal_answers(netlist, clamps)[:, netlist.circuit.visible]
        return np.asarray(mapping.class_numbers(answers) == classes)

    if not is_given.any() or are_right(rows, classes).mean() < min_accuracy:
        return None
    chosen = random.integers(len(rows), size=_BLENDS)
    blends, own = rows[chosen], classes[chosen]
    for number in np.unique(own):
        alike, some = rows[classes == number], own == number
        mean, partners = alike.mean(axis=0), random.choice(alike, some.sum())
        mixed = mean + _OWN_SHARE * (blends[some] - mean) + _PARTNER_SHARE * (partners - mean)
        blends[some] = np.where(is_given, mixed, blends[some])
    blends = blends.clip(rows.min(axis=0), rows.max(axis=0))
    nudges = _NUDGE * rows.std(axis=0) * random.standard_normal(blends.shape)
    blends = blends[are_right(blends + nudges, own) & are_right(blends - nudges, own)]
    return Mapped(blends, np.where(is_given, blends, np.nan)) if len(blends) else None


def parts_of_stimuli(workload: Workload) -> tuple[Workload, Workload, Workload] | None:
    """For the search, the confirmation and the report; None if the rows are too few."""
    rows = np.random.default_rng(0).permutation(len(workload.clamps)) % 4
    needed = max(_FEWEST_TO_SPLIT, _ROWS_FOR_EACH_CLAMP * int(workload.masks[0].sum()))
    if len(workload.masks) > 1 or len(rows) < needed:
        return None
    confirming, reporting = (replace(workload.sampled(rows == k), seed=k) for k in (2, 3))
    return workload.sampled(rows < 2), confirming, reporting
