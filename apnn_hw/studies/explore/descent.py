"""Trying circuits of one network, each a small change from one that passed."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import permutations
from typing import Any

from apnn_hw.errors import InputError, RequirementError
from apnn_hw.studies.explore.circuits import MOST_BITS, Builder, Choice, Network, described
from apnn_hw.studies.explore.goal import OBJECTIVES, Figures
from apnn_hw.studies.explore.judge import Assessment, Judge, priced
from apnn_hw.studies.explore.machines import Implementation
from apnn_hw.studies.explore.rows import DesignKeys
from apnn_hw.studies.explore.stopping import awaits_a_stop
from apnn_hw.studies.sweep.table import refusal
from apnn_hw.theory.search import first_passing

__all__ = ["Descent", "Trial"]

_TIE_BREAK = 0.02
_PAST_A_LIMIT = 8
_UNBUILT = 1e4
_NO_LOAD = 1e-3
_MOST_LOAD_PRICED = 1.5
_FEWEST_ACCUMULATOR_BITS = 3


@dataclass(frozen=True, eq=False)
class Trial:
    network: Network
    choice: Choice | None
    """None for a circuit in plain, uniform words, or for a whole family."""
    design: DesignKeys
    assessment: Assessment

    @property
    def key(self) -> str:
        """The same in every copy, and in every run of the same search."""
        return _key(self.network, self.choice)

    @property
    def record(self) -> list[dict[str, Any]]:
        """What a journal keeps of it."""
        return [dict(self.design), asdict(self.assessment)]

    @property
    def figures(self) -> Figures:
        return self.assessment.figures

    def price(self, objective: str) -> float:
        """The logarithm of one cost. The others count a little, and a broken limit a great deal."""
        if not self.assessment.is_priced:
            return _UNBUILT
        logs = {name: math.log(self.figures[key] + 1e-30) for name, key in OBJECTIVES.items()}
        excess = _PAST_A_LIMIT * math.log(max(self.assessment.excess, 1))
        return logs[objective] + _TIE_BREAK * sum(logs.values()) + excess


def _key(network: Network, choice: Choice | None) -> str:
    return repr((network.key, choice))


class Descent:
    """Remembers each trial, so that no circuit is simulated twice."""

    def __init__(self, builder: Builder, judge: Judge, known: Mapping[str, Any]) -> None:
        self.network, self.builder, self.judge, self._known = builder.network, builder, judge, known
        self.trials: dict[Choice, Trial] = {}

    def trial(self, choice: Choice) -> Trial:
        if choice not in self.trials:
            if record := self._known.get(_key(self.network, choice)):
                design, assessment = DesignKeys(**record[0]), Assessment(**record[1])
            else:
                design, assessment = self._tried(choice)
            self.trials[choice] = Trial(self.network, choice, design, assessment)
        return self.trials[choice]

    def _tried(self, choice: Choice) -> tuple[DesignKeys, Assessment]:
        family, machine = self.network.family, choice.machine
        try:
            netlist = self.builder.build(choice)
            # The rails and the cut terms of a design by digits are no part of its linear analysis.
            found = self._errors_of(choice) or self.judge.stopped(
                self.judge.assessment(netlist, screen=not family.by_digits), netlist
            )
            # A loop that fails gets no count of steps, so its price could not be compared.
            if found.recalls or (found.load <= _MOST_LOAD_PRICED and not awaits_a_stop(netlist)):
                result = self.judge.run(netlist, found.figures.get("max_steps"))
                found = priced(found, result, self.judge.goal, machine.stages)
            return described(family, netlist, machine), found
        except (InputError, RequirementError) as error:
            return family.columns, Assessment(
                reason=refusal(self.network.netlist, error)["message"]
            )

    def _errors_of(self, choice: Choice) -> Assessment | None:
        """Those of a trial that has the same bits on another machine."""
        alike = (t for other, t in self.trials.items() if t.figures and other.words == choice.words)
        return next((trial.assessment.unpriced for trial in alike), None)

    def _recalls(self, choice: Choice) -> bool:
        return self.trial(choice).assessment.recalls

    def shortest_uniform(
        self, wide_bits: int, machine: Implementation | None = None
    ) -> Choice | None:
        """By bisection. Passing is not monotone, so this is only a place to start from."""

        def recalls(bits: int) -> bool:
            return self._recalls(Choice.of(bits, machine))

        return (
            Choice.of(first_passing(1, wide_bits, recalls), machine) if recalls(wide_bits) else None
        )

    def _knobs(self, choice: Choice) -> dict[str, int]:
        """The numbers that may be lowered, with the least of each."""
        accumulator = {"accumulator_bits": _FEWEST_ACCUMULATOR_BITS}
        return self.builder.knobs | (accumulator if choice.accumulator_bits else {})

    def _widths(self, choice: Choice) -> list[str]:
        return [knob for knob in self._knobs(choice) if knob.endswith("_bits")]

    def widened(self, choice: Choice) -> Choice:
        """With slack for the descent to spend where it saves most."""
        return _moved(
            choice, {k: 1 for k in self._widths(choice) if getattr(choice, k) < MOST_BITS - 2}
        )

    def narrowed(self, choice: Choice, objective: str) -> Choice:
        """Take away one bit at a time: the one that saves most for the error that it adds."""
        knobs = self._knobs(choice)
        while self._recalls(choice):
            now, worth = self.trial(choice), {}
            for knob, least in list(knobs.items()):
                shorter = _moved(choice, {knob: -1})
                if getattr(shorter, knob) < least or not self._recalls(shorter):
                    del knobs[knob]
                elif (saved := now.price(objective) - self.trial(shorter).price(objective)) >= 0:
                    added = self.trial(shorter).assessment.load - now.assessment.load
                    worth[shorter] = saved / max(added, _NO_LOAD)
            if not worth:
                break
            choice = max(worth, key=worth.__getitem__)
        return choice

    def polished(self, choice: Choice, objective: str) -> Choice:
        """Narrow it, and then move bits from one word to another for as long as that pays."""
        choice = self.narrowed(choice, objective)
        while self._recalls(choice):
            passing = [other for other in self._exchanges(choice) if self._recalls(other)]
            best = min([choice, *passing], key=lambda other: self.trial(other).price(objective))
            if best is choice:
                break
            choice = self.narrowed(best, objective)
        return choice

    def _exchanges(self, choice: Choice) -> Iterator[Choice]:
        knobs = self._knobs(choice)
        pairs = list(permutations(self._widths(choice), 2))
        spares = [knob for knob in knobs if knob.endswith("_spare") and not getattr(choice, knob)]
        pairs += [(spare.replace("_spare", "_bits"), spare) for spare in spares]
        for giver, taker in pairs:
            if getattr(choice, giver) > knobs[giver]:
                yield _moved(choice, {giver: -1, taker: 1})


def _moved(choice: Choice, steps: dict[str, int]) -> Choice:
    return replace(choice, **{knob: getattr(choice, knob) + step for knob, step in steps.items()})
