"""The stages of a search: survey, narrow, polish, retime, confirm."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from apnn_hw.errors import RequirementError
from apnn_hw.netlist import Netlist
from apnn_hw.progress import Progress, report
from apnn_hw.studies.explore import reporting, tasks
from apnn_hw.studies.explore.descent import Trial
from apnn_hw.studies.explore.exploration import Exploration, row_of
from apnn_hw.studies.explore.families import Family, architectures, devices_of, hidden_variants
from apnn_hw.studies.explore.goal import OBJECTIVES
from apnn_hw.studies.explore.space import Space
from apnn_hw.studies.explore.tasks import Survey
from apnn_hw.studies.sweep.journal import Journal
from apnn_hw.workers.pool import Pool

__all__ = ["Stages", "pareto_front"]

T = TypeVar("T")
A = TypeVar("A")

_STAGES = 8
_HOPELESS = 2
"""A family whose optimistic energy is this many times the leader's is not simulated."""
_CONTENDING = math.log(2)
"""A family is narrowed if in uniform words it costs at most twice as much as the leader."""
_MOST_CONTENDERS = 3
_TIED = math.log(1.2)
_LEADERS = 3
_ALIKE = 1.05
"""Designs whose figures are all this close count as one point of the front."""


def pareto_front(trials: Iterable[Trial], objective: str) -> list[Trial]:
    """Those that no other matches in energy, area, latency and error, the cheapest first."""
    trials = sorted(trials, key=lambda trial: trial.price(objective))
    figures = np.array(
        [
            [*(trial.figures[key] for key in OBJECTIVES.values()), math.sqrt(trial.assessment.load)]
            for trial in trials
        ]
    )
    front: list[int] = []
    for place, own in enumerate(figures):
        is_dominated = ((figures <= own).all(axis=1) & (figures < own).any(axis=1)).any()
        if not is_dominated and not (figures[front] <= _ALIKE * own).all(axis=1).any():
            front.append(place)
    others = sorted(front[1:], key=lambda place: trials[place].figures[OBJECTIVES[objective]])
    return [trials[place] for place in front[:1] + others]


class Stages:
    def __init__(
        self, space: Space, pool: Pool, journal: Journal, analog: bool | None, progress: Progress
    ) -> None:
        self.space, self.goal, self.pool = space, space.goal, pool
        self.journal, self.progress = journal, progress
        self.tries_analog = analog is not False and space.goal.interface == "plain"
        self.tries_analog &= not (space.goal.technology.is_fpga or space.goal.programmable)
        self.allows_analog = bool(devices_of(space.netlist)) if analog is None else analog
        self.trials: list[Trial] = []
        self._netlists: dict[Trial, Netlist] = {}
        self._stage = 0

    def _map(self, function: Callable[..., A], items: Sequence[T], **options: Any) -> list[A]:
        """Through the pool, whose single BLAS thread makes every answer repeatable."""
        stage, self._stage, answers = self._stage, self._stage + 1, dict[int, A]()
        task = partial(function, self.space, **options)
        with closing(self.pool.completed(task, items)) as finished:
            for index, answer in finished:
                answers[index] = answer
                self._note(answer)
                done = 100 * stage + 100 * len(answers) // len(items)
                report(self.progress, done, 100 * max(_STAGES, stage + 1))
        return [answers[index] for index in range(len(items))]

    def _note(self, answer: object) -> None:
        records, trials = (
            (answer.notes, answer.trials) if isinstance(answer, Survey) else ({}, answer)
        )
        if isinstance(trials, list):
            records = records | {
                t.key: t.record for t in trials if isinstance(t, Trial) and t.choice
            }
        for key in (key for key in records if key not in self.space.known):
            self.space.known[key] = records[key]
            self.journal.add(key, records[key])

    def _try(self, function: Callable[[Space, T], list[Trial]], items: Sequence[T]) -> None:
        self.trials += chain.from_iterable(self._map(function, items))

    def run(self) -> Exploration:
        space, objective = self.space, self.goal.minimize
        contenders = self._contenders(self._surveys())
        starts = {s: [(n, s.sample.choice) for n in s.networks] for s in contenders if s.sample}
        self._try(tasks.narrow, [own[0] for own in starts.values()])  # type: ignore[arg-type]
        self._try(tasks.narrow, [k for s in self._winners(contenders) for k in starts[s][1:]])  # type: ignore[arg-type]
        leaders = [] if space.quick else self._leaders(objective)[:_LEADERS]
        leaders = [t for t in self._tied(leaders) if not t.network.family.by_digits]
        self._try(tasks.polish, [k for each in leaders for k in tasks.variations(space, each)])
        leaders, smallest = self._leaders(objective), self._leaders("area")
        rounded = [trial for trial in smallest if not trial.network.family.by_digits]
        self._try(tasks.retime, list(dict.fromkeys(leaders[:2] + smallest[:1] + rounded[:1])))
        eligible = list({trial.key: trial for trial in self._eligible()}.values())
        front = self._confirmed([trial for trial in eligible if trial.assessment.excess <= 1])
        if not front:
            raise RequirementError(f"no design meets {self.goal}; {self._nearest(eligible)}")
        return self._exploration(front)

    def _surveys(self) -> list[Survey]:
        """The families that usually win go first, so that others can be measured against them."""
        space, learns = self.space, self.goal.programmable
        first = [Family("folded", pruned=True)] * (not (learns or space.kept.wiring))
        digits = [Family("folded", by_digits=True)] * space.allows_digits
        surveys = self._map(tasks.survey, digits + first)
        families = architectures(space.plain, space.kept, quick=space.quick, learns=learns)
        families += [Family("folded", analog=True)] * self.tries_analog
        leader = surveys[-1].sample if first else None
        has_hidden = space.plain.circuit.mask("hidden").any()
        if first and space.stimuli is None and (leader is None or has_hidden):
            families += hidden_variants(space.plain, space.quick)
        ceiling_pj = _HOPELESS * leader.figures.get("energy_pj", math.inf) if leader else math.inf
        surveys += self._map(tasks.survey, families, ceiling_pj=ceiling_pj)
        self.trials += chain.from_iterable(survey.trials for survey in surveys)
        return surveys

    def _contenders(self, surveys: list[Survey]) -> list[Survey]:
        """Converters cost twice as much for each bit, so an analog family is always narrowed."""
        objective = self.goal.minimize
        samples = [(survey.sample, survey) for survey in surveys if survey.sample]
        digital = [(t.price(objective), s) for t, s in samples if not t.network.family.analog]
        digital.sort(key=lambda pair: pair[0])
        close = [s for price, s in digital if price <= digital[0][0] + _CONTENDING]
        analog = [survey for trial, survey in samples if trial.network.family.analog]
        return close[: 1 if self.space.quick else _MOST_CONTENDERS] + analog

    def _tied(self, leaders: list[Trial]) -> list[Trial]:
        objective = self.goal.minimize
        return [t for t in leaders if t.price(objective) <= leaders[0].price(objective) + _TIED]

    def _winners(self, contenders: list[Survey]) -> list[Survey]:
        """The best family once one network of each is narrowed, and any that ties with it."""
        digital = [t for t in self._leaders(self.goal.minimize) if not t.network.family.analog]
        families = {trial.network.family for trial in self._tied(digital)}
        return [survey for survey in contenders if survey.networks[0].family in families]

    def _usable(self) -> list[Trial]:
        return [t for t in self.trials if t.assessment.recalls and t.assessment.is_priced]

    def _eligible(self) -> list[Trial]:
        return [t for t in self._usable() if self.allows_analog or not t.network.family.analog]

    def _leaders(self, objective: str) -> list[Trial]:
        """The cheapest design of each network, the cheapest first."""
        leaders: dict[object, Trial] = {}
        for trial in sorted(self._eligible(), key=lambda trial: trial.price(objective)):
            leaders.setdefault(trial.network.key, trial)
        return list(leaders.values())

    def _confirmed(self, candidates: list[Trial]) -> list[Trial]:
        """The front, once each of its designs has passed again on new runs."""
        while True:
            front = pareto_front(candidates, self.goal.minimize)
            by_network: dict[object, list[Trial]] = {}
            for trial in (trial for trial in front if trial not in self._netlists):
                by_network.setdefault(trial.network.key, []).append(trial)
            if not by_network:
                return front
            again = dict(chain(*self._map(reporting.confirm, list(by_network.values()))))
            self._netlists |= again
            tested = {trial.key for trial in again}
            candidates = [trial for trial in candidates if trial.key not in tested]
            candidates += [t for t in again if t.assessment.recalls and t.assessment.excess <= 1]

    def _nearest(self, eligible: list[Trial]) -> str:
        if failed := [trial for trial in self._netlists if not trial.assessment.recalls]:
            figures = min(failed, key=lambda trial: trial.assessment.load).figures
            return f"on new runs {self._reached(figures)}" if figures else "some masks are unstable"
        if eligible:
            figures = min(eligible, key=lambda trial: trial.assessment.excess).figures
            return f"the nearest takes {self.goal.needs_of(figures)}"
        if unbuilt := [trial for trial in self.trials if trial.assessment.recalls]:
            return f"of those that recall, {unbuilt[0].assessment.reason or 'all are analog'}"
        # Analysis may have discarded every design before its error was known.
        networks = {t.network.key: t.network for t in self.trials if t.choice}
        digital = [k for k in networks.values() if not (k.family.analog or k.family.by_digits)]
        wide = self._map(reporting.in_uniform_words, digital, bits=self.space.wide_bits)
        if not (simulated := [trial for trial, _ in wide if trial.figures]):
            return "none is stable; check the netlist with `analyze`"
        return self._reached(min(simulated, key=lambda trial: trial.assessment.load).figures)

    def _reached(self, figures: dict[str, Any]) -> str:
        reached = f"the nearest has a total error of {figures['total_error_bound']:.4g}"
        if self.space.fresh and "failing_share" in figures:
            reached += (
                f", fails {figures['failing_share']:.2%} of the runs, and rare masks may do worse"
            )
        if "search_accuracy" in figures:
            reached += f" and an accuracy of {figures['search_accuracy']:.4g}"
        return reached

    def _exploration(self, front: list[Trial]) -> Exploration:
        space, best = self.space, front[0]
        ((baseline, baseline_netlist, bits),) = self._map(reporting.baseline, [None])
        steps = {"baseline": baseline} | self._map(reporting.steps, [best], bits=bits)[0]
        analog = [trial for trial in self._usable() if trial.network.family.analog]
        rivals = {}
        if analog and not self.allows_analog:
            rivals["assumed analog"] = min(analog, key=lambda t: t.price(self.goal.minimize))
        assert best.choice
        builder = space.builder(best.network)
        return Exploration(
            source=space.netlist,
            goal=self.goal,
            designs=[self._netlists[trial] for trial in front],
            baseline_netlist=baseline_netlist,
            builder=builder,
            choice=best.choice,
            front=list(map(row_of, front)),
            steps={name: row_of(trial) for name, trial in steps.items()},
            baseline_recalls=baseline.assessment.recalls,
            rivals={name: row_of(trial) for name, trial in rivals.items()},
            trials=[row_of(t) for t in {trial.key: trial for trial in self.trials}.values()],
            has_new_masks=bool(space.fresh),
        )
