"""All that the pieces of a search share: the netlist, the goal, and the runs that judge designs."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from apnn_hw.netlist import Netlist
from apnn_hw.studies.digits.search import digit_obstacle
from apnn_hw.studies.explore.circuits import MOST_BITS, Builder, Network
from apnn_hw.studies.explore.descent import Descent
from apnn_hw.studies.explore.families import Family, has_loop, plain, wired
from apnn_hw.studies.explore.goal import Goal
from apnn_hw.studies.explore.holdout import LabelledRows, parts_of_stimuli
from apnn_hw.studies.explore.judge import Judge
from apnn_hw.studies.explore.kept import Kept
from apnn_hw.studies.explore.machines import Implementation, machines_for
from apnn_hw.studies.measures.fresh_masks import FreshMasks
from apnn_hw.studies.measures.total_error import Workload
from apnn_hw.studies.pruning.pruner import Pruner

__all__ = ["Space"]

_SPARE_SEARCH_BITS = 10
_MASKS_SEARCHED, _MASKS_CONFIRMED = 32, 128
_SEARCH_SEED, _CONFIRMING_SEED, _REPORTING_SEED = 1, 2, 0
"""The last is that of `total_error`, which so repeats a design's figure."""
_CHOSEN_WITH_DIGITS = {
    *("state_format", "weight_format", "accumulator_format"),
    *("rounding", "overflow", "residual_bits"),
}


@dataclass(eq=False)
class Space:
    """What it caches stays in its own process."""

    kept: Kept
    stimuli: Any
    rows: LabelledRows
    goal: Goal
    quick: bool
    rtl: bool
    known: dict[str, Any] = field(default_factory=dict)
    """The trials of an interrupted search, by `Trial.key`, and the notes of its digits."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    @property
    def netlist(self) -> Netlist:
        return self.kept.source

    @cached_property
    def plain(self) -> Netlist:
        return plain(self.kept, learns=self.goal.programmable)

    def wired(self, family: Family) -> Netlist:
        return wired(self.plain, family, self._searched.clamps[:, self.plain.circuit.visible])

    def folded(self, network: Netlist, family: Family) -> Netlist:
        """With no link pruned and no weight refitted. Weights that must learn stay trained."""
        pruner = Pruner(network, self.judge(family).workload, "magnitude", fold=True)
        if not self.goal.programmable:
            return pruner.at(pruner.most)
        edit = network.edit()
        for name in (name for group in network.trained for name in group.layers):
            edit.unlink(name, name)
        return edit.done()

    @property
    def allows_digits(self) -> bool:
        fixed = self.kept.wiring or self.kept.names & _CHOSEN_WITH_DIGITS or self.goal.programmable
        return bool(self.goal.max_error) and not (fixed or digit_obstacle(self.plain, self._whole))

    # The runs that steer the search, that confirm a design, and that give its reported figures.

    @cached_property
    def _whole(self) -> Workload:
        return Workload.of(self.plain, self.stimuli, self.goal.input_noise, _SEARCH_SEED)

    @cached_property
    def fresh(self) -> FreshMasks | None:
        fresh = FreshMasks(self.plain, self._whole, of_its_family=self.stimuli is None)
        return fresh if fresh.apply else None

    @cached_property
    def _parts(self) -> tuple[Workload, Workload, Workload] | None:
        return None if self.stimuli is None else parts_of_stimuli(self._whole)

    @cached_property
    def _searched(self) -> Workload:
        whole = self._whole
        if not self.fresh:
            return self._parts[0] if self._parts else whole
        # New masks are solved in closed form, so few need to be simulated for each trial.
        library, masks = self.plain.library.ideal, whole.masks[:_MASKS_SEARCHED]
        runs = np.arange(max(2 * _MASKS_SEARCHED, len(library)))
        targets = library[runs % len(library)]
        clamps = np.where(masks[runs * len(masks) // len(runs)], targets, np.nan)
        return replace(whole, clamps=clamps, targets=targets, is_sample=True)

    @cached_property
    def _judges(self) -> dict[object, Judge]:
        return {}

    def judge(self, family: Family) -> Judge:
        if family.hidden not in self._judges:
            workload = self._searched
            if family.hidden:
                workload = workload.on(
                    wired(self.plain, Family("iterated", hidden=family.hidden)), anew=True
                )
            self._judges[family.hidden] = Judge(self.goal, workload, self.rows, self.fresh)
        return self._judges[family.hidden]

    def _unseen(self, part: int, seed: int) -> Judge:
        workload = replace(self._whole, seed=seed)
        if self.fresh:
            workload = self.fresh.workload(seed)
            workload = workload.thinned(_MASKS_CONFIRMED) if part == 1 else workload
        elif self._parts:
            workload = self._parts[part]
        first_chip = part * self.goal.chips * bool(self.goal.min_yield)
        return Judge(self.goal, workload, self.rows, thorough=True, first_chip=first_chip)

    @cached_property
    def confirming(self) -> Judge:
        return self._unseen(1, _CONFIRMING_SEED)

    @cached_property
    def reporting(self) -> Judge:
        return self._unseen(2, _REPORTING_SEED)

    @cached_property
    def wide_bits(self) -> int:
        """A word in which rounding is of no account."""
        peak = np.abs(self._whole.targets).max() or 1.0
        needed = math.log2(peak / (self.goal.max_error or peak)) + _SPARE_SEARCH_BITS
        return min(max(math.ceil(needed), 16), MOST_BITS)

    # Circuits.

    def builder(self, network: Network) -> Builder:
        workload = self.judge(network.family).workload
        return Builder(network, workload, self.kept, self.goal.programmable)

    def descent(self, network: Network) -> Descent:
        return Descent(self.builder(network), self.judge(network.family), self.known)

    def machines(self, network: Network, *, few: bool) -> list[Implementation]:
        """A few, to compare families on; none are needed where the parallel one must win."""
        goal, circuit = self.goal, network.netlist.circuit
        shares = goal.budgets or goal.minimize == "area" or goal.programmable or has_loop(circuit)
        if few and not shares:
            return [Implementation()]
        free = int(self._whole.free.sum(axis=1).max())
        machines = machines_for(circuit, goal, free, few=few, rtl=self.rtl)
        fixed = self.kept.names & {"lanes", "pes", "accumulate"}
        return [
            k
            for k in machines
            if all(getattr(k, key) == getattr(Implementation, key) for key in fixed)
        ]

    def delivered(self, netlist: Netlist, max_steps: int | None) -> Netlist:
        """With a stimulus that makes `run` repeat the runs, where they are not its default ones."""
        circuit, specs = netlist.design.circuit, netlist.spec.layers.values()
        if all(
            k.kind == "input" or (isinstance(k.latency, str) and k.latency == "auto") for k in specs
        ):
            netlist = netlist.set({"layers.*.latency": None, "defaults.latency": "auto"})
        netlist = netlist.set({"max_steps": max_steps}) if max_steps else netlist
        is_default = netlist.masks or (circuit.mask("input").any() and not netlist.has_stimulus)
        if self.stimuli is None and is_default:
            return netlist
        clamps = self._whole.clamps[:, self.plain.circuit.visible]
        return netlist.set({"masks": None, "stimulus": clamps})
