"""How a design is measured against a goal: in the search, to confirm it, and to report it."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

import numpy as np

from apnn_hw.authoring.patterns import Mapped
from apnn_hw.engines import Result, simulate
from apnn_hw.errors import InputError
from apnn_hw.hardware.schedule import Schedule
from apnn_hw.loop.linear import Linearization
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.building import hardware_of
from apnn_hw.studies.chips.lots import yield_interval
from apnn_hw.studies.explore.goal import Figures, Goal
from apnn_hw.studies.explore.holdout import LabelledRows
from apnn_hw.studies.explore.stopping import awaits_a_stop, earliest_stop
from apnn_hw.studies.measures.costs import costs_of
from apnn_hw.studies.measures.fresh_masks import FreshMasks
from apnn_hw.studies.measures.scoring import accuracy
from apnn_hw.studies.measures.total_error import Workload

__all__ = ["Assessment", "Judge", "accuracy_figures", "priced"]

_SEARCHED_CHIPS, _SEARCHED_CHIPS_FOR_A_YIELD = 3, 20
_BEYOND_ROUNDING = 1.5
"""Rounded states may land on the right answer by luck, but not from this far beyond the limit."""
_CLOCK_MARGIN = 1.15
"""On an FPGA a clock is promised only this far beyond the margin that pipelining keeps."""
_CONFIDENCE = 0.99
_SPENT_ON_STOPPING = 0.75
"""Of the squared error that a loop has to spare. The rest is left for the runs that confirm it."""


@dataclass(frozen=True)
class Assessment:
    """A circuit that was simulated to the end has figures, and any other a reason."""

    figures: Figures = field(default_factory=dict)
    load: float = math.inf
    excess: float = math.inf
    """`Goal.excess`; infinite until the circuit is priced."""
    reason: str = ""
    simulated: bool = False

    @property
    def recalls(self) -> bool:
        """Whether it meets the limits on error and accuracy."""
        return self.load <= 1

    @property
    def is_priced(self) -> bool:
        return "energy_pj" in self.figures

    @property
    def unpriced(self) -> "Assessment":
        errors = takewhile(lambda item: item[0] != "energy_pj", self.figures.items())
        return Assessment(dict(errors), self.load, simulated=self.simulated)


@dataclass(frozen=True, eq=False)
class Judge:
    """Measures the errors of circuits, all on the same runs and noise."""

    goal: Goal
    workload: Workload
    rows: LabelledRows
    """A classifier must be accurate on the steering and the blended ones too."""
    fresh: FreshMasks | None = None
    thorough: bool = False
    """Whether to try more chips of an analog design, and to measure an error that has no limit."""
    first_chip: int = 0
    """Counted from the netlist's own."""

    def run(self, netlist: Netlist, max_steps: int | None = None) -> Result:
        until_ps = Schedule(netlist.circuit).written_ps(max_steps) if max_steps else 0
        return self.workload.on(netlist).run(netlist, until_ps=until_ps)

    def assessment(self, netlist: Netlist, *, screen: bool = True) -> Assessment:
        """With `screen`, a circuit is not simulated if linear analysis shows that it must fail."""
        circuit, limit, workload = netlist.circuit, self.goal.max_error, self.workload.on(netlist)
        is_analog = any(layer.pe.is_analog for layer in circuit)
        noise_error = 0.0
        if circuit.is_linear and len(workload.masks) == 1 and not is_analog:
            loop = Linearization(circuit, from_inputs=True).loop(workload.masks[0])
            if not loop.is_stable:
                return Assessment(reason="its loop is unstable")
            noise_error = self.goal.input_noise * loop.noise_gain
            weight_error = workload.rms_error(loop.steady_states(workload.targets))
            if screen and limit and noise_error > limit:
                return Assessment(reason="its noise gain alone breaks the error limit")
            if screen and limit and weight_error > _BEYOND_ROUNDING * limit:
                return Assessment(reason="its weights alone break the error limit")
        elif screen and limit and self.fresh and self.fresh.estimate(netlist) > limit:
            return Assessment(reason="on new masks its weights and words break the error limit")

        return self._over_chips(netlist) if is_analog else self._simulated(netlist, noise_error)

    def stopped(self, found: Assessment, netlist: Netlist) -> Assessment:
        """With the fewest `max_steps` that keep a digital loop on one clock within the limits."""
        figures, limit = dict(found.figures), self.goal.max_error
        if not (found.recalls and awaits_a_stop(netlist)):
            return found
        spare = None
        if limit and self.goal.min_accuracy is None:
            spare = _SPENT_ON_STOPPING * (limit**2 - figures["total_error_bound"] ** 2)
        own = self.workload.on(netlist)
        runs = self.fresh.sample if self.fresh else own
        stop = earliest_stop(netlist, runs, own.arrival_ps(netlist), spare)
        for key, added in (("total_error", stop.added), ("total_error_bound", stop.added_bound)):
            if key in figures:
                figures[key] = math.sqrt(figures[key] ** 2 + max(added, 0))
        # These were measured at rest. They are measured again if the design is confirmed.
        for key in ("rms_error", "total_error_interval", "failing_share"):
            figures.pop(key, None)
        figures |= {"outcome": "stopped", "max_steps": stop.steps}
        return replace(found, figures=figures, load=self.goal.load(figures))

    def _over_chips(self, netlist: Netlist) -> Assessment:
        """A design is as good as the worst of its chips, once those that may fail are left out."""
        min_yield, chips = self.goal.min_yield, self.goal.chips
        first = netlist.spec.chip + self.first_chip
        if not self.thorough:
            chips = min(chips, _SEARCHED_CHIPS_FOR_A_YIELD if min_yield else _SEARCHED_CHIPS)
        may_fail, lot = math.floor((1 - (min_yield or 1)) * chips + 1e-9), list[Assessment]()
        for chip in range(first, first + chips):
            lot.append(self._simulated(netlist.set({"chip": chip}), 0.0))
            if (failed := sum(not each.recalls for each in lot)) > may_fail:
                break
        deciding = sorted(lot, key=lambda each: each.load)[-1 - min(may_fail, len(lot) - 1)]
        if not deciding.figures:
            return deciding
        figures = dict(lot[0].figures or deciding.figures)
        if "total_error_bound" in deciding.figures:
            figures["total_error_bound"] = deciding.figures["total_error_bound"]
        if min_yield and self.thorough:
            figures["yield"] = 1 - failed / len(lot)
        return replace(deciding, figures=figures)

    def _simulated(self, netlist: Netlist, noise_error: float) -> Assessment:
        limit, own = self.goal.max_error, self.workload.on(netlist)
        if math.isinf(own.forgetting_ps(netlist)):
            return Assessment(reason="its loop is unstable", simulated=True)
        # A loop that will be stopped by a count need not be followed until it rests or repeats.
        will_stop = awaits_a_stop(netlist)
        clean = own.run(netlist, until_ps=own.arrival_ps(netlist) if will_stop else 0)
        with_noise = self.thorough or limit is not None
        workload = self.workload if with_noise else self._quiet
        errors = workload.measure(
            netlist, clean, limit=limit or math.inf, give_up=not self.thorough
        )
        if not errors.stable:
            return Assessment(reason="its loop is unstable", simulated=True)
        if (clean.outcome == "timeout").any() and not (will_stop or netlist.spec.max_steps):
            return Assessment(reason="it does not settle", simulated=True)
        # Coarse or saturating inputs remove noise. A design must also pass without that help.
        bound = max(errors.total_error_bound, math.hypot(errors.recall_error, noise_error))
        if self.fresh and limit and bound <= limit:
            bound = max(bound, self.fresh.bound(netlist, errors.total_error))
        figures: Figures = {"rms_error": errors.recall_error}
        if with_noise:
            figures |= {"total_error": errors.total_error, "total_error_bound": bound}
            figures["total_error_interval"] = errors.total_error_interval
        if limit:
            figures["failing_share"] = errors.failing_share
        if netlist.spec.mapping.classes is not None:
            rows = Mapped(*(each[:, netlist.circuit.visible] for each in (own.targets, own.clamps)))
            tested = [
                accuracy_figures(netlist, each, self.goal.input_noise, self.workload.seed)
                for each in filter(None, (rows, self.rows.steering))
            ]
            shares = [each[key] for each in tested for key in ("accuracy", "noisy_accuracy")]
            if (blended := self.rows.blended) and min(shares) >= (self.goal.min_accuracy or 0):
                # Blends lack the ideal network's own mistakes, so they get half the allowance.
                wrong = 1 - accuracy_figures(netlist, blended, 0, 0)["accuracy"]
                shares.append(max(1 - 2 * wrong, 0))
            figures |= tested[-1] | {"accuracy_interval": None, "search_accuracy": min(shares)}
        figures["outcome"] = "settled" if (clean.outcome == "settled").all() else min(clean.outcome)
        if netlist.spec.max_steps:
            figures |= {"outcome": "stopped", "max_steps": netlist.spec.max_steps}
        return Assessment(figures, self.goal.load(figures), simulated=True)

    @cached_property
    def _quiet(self) -> Workload:
        return replace(self.workload, input_noise=0.0)


def accuracy_figures(netlist: Netlist, rows: Mapped, input_noise: float, seed: int) -> Figures:
    """The accuracy on some rows with its exact 99% interval, and with noise of both signs."""
    noise = input_noise * np.random.default_rng(seed).standard_normal(rows.stimuli.shape)
    share = noisy_share = accuracy(simulate(netlist, rows.stimuli), rows.patterns) or 0.0
    if input_noise:
        noisy = simulate(netlist, np.vstack([rows.stimuli + noise, rows.stimuli - noise]))
        noisy_share = accuracy(noisy, np.vstack([rows.patterns] * 2)) or 0.0
    count = int((~np.isnan(rows.patterns[:, -1])).sum())
    interval = yield_interval(round(share * count), count, _CONFIDENCE)
    return {"accuracy": share, "accuracy_interval": interval, "noisy_accuracy": noisy_share}


def priced(assessment: Assessment, result: Result, goal: Goal, stages: int | None) -> Assessment:
    """With the costs of these runs. Times are at the clock that is promised, if one is."""
    netlist, margin = result.netlist, _CLOCK_MARGIN if goal.technology.is_fpga else 1
    clock = goal.clock_ps and f"{int(goal.clock_ps / margin)}ps"
    options: Figures = {"interface": goal.interface, "stages": stages, "clock": clock}
    try:
        hardware = hardware_of(netlist, **options, max_steps=assessment.figures.get("max_steps"))
    except InputError as error:
        reason = str(error).removeprefix(f"{netlist.path}: ")
        return replace(
            assessment,
            reason="it is too slow for the clock" if reason.startswith("clock") else reason,
        )
    figures: Figures = assessment.figures | costs_of(result, hardware)
    clock_ps = goal.clock_ps or math.ceil(hardware.clock_ps * margin**2)
    if goal.clock_ps or goal.part:
        figures["done_ps"] *= clock_ps / hardware.clock_ps
        figures["recalls_per_s"] /= clock_ps / hardware.clock_ps
    figures |= {"clock_ps": clock_ps, "stages": hardware.structure.stages}
    figures["export"] = " ".join(f"--{key} {value}" for key, value in options.items() if value)
    return replace(assessment, figures=figures, excess=goal.excess(figures))
