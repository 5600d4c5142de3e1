"""The pieces of a search that workers do. Each depends only on its arguments."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from typing import Any

from apnn_hw.errors import InputError, RequirementError
from apnn_hw.hardware.building import build_hardware
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.rewiring import multiplied_blocks
from apnn_hw.studies.digits.search import DigitSearch
from apnn_hw.studies.explore.circuits import Choice, Network, uniform
from apnn_hw.studies.explore.descent import Trial
from apnn_hw.studies.explore.families import ASSUMED_DEVICES, Family, devices_of, has_loop
from apnn_hw.studies.explore.judge import Assessment, Judge
from apnn_hw.studies.explore.space import Space
from apnn_hw.studies.measures.total_error import Workload
from apnn_hw.studies.precision.quantize import plainly_rounded
from apnn_hw.studies.pruning.pruner import Pruner
from apnn_hw.studies.sweep.table import refusal

__all__ = ["Survey", "narrow", "polish", "retime", "survey", "variations"]

_ANALOG_LEVEL_BITS = 8
_OPTIMISTIC_BITS = 4
_LINK_STEP = 1.02
# Links beyond the fewest that pass leave room for shorter words.
_LINK_FACTORS = (1.15, 1.04, 1.07, 1.11, 1.2, 1.27, 1.35, 1.5, 1.75, 2.2, 3)
_FEW_LINK_FACTORS = (1.15, 1.5)


@dataclass(frozen=True, eq=False)
class Survey:
    """A family's networks that are worth narrowing, and how the first does in uniform words."""

    trials: list[Trial]
    networks: list[Network] = field(default_factory=list)
    sample: Trial | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    """What a search for digits would need, beside the trials, not to be done again."""


def survey(space: Space, family: Family, ceiling_pj: float = math.inf) -> Survey:
    """A family is passed over if even an optimistic estimate of its energy is too high."""
    try:
        network, judge = space.wired(family), space.judge(family)
        if family.by_digits:
            return _by_digits(space, family, network, judge)
        if ceiling_pj < math.inf and _least_energy_pj(family, network, judge.workload) > ceiling_pj:
            return _passed_over(space, family, "one firing alone takes too much energy")
        if family.analog:
            netlists = [_analog(space, network, judge.workload)]
        elif family.pruned:
            netlists = _pruned(space, family, network, judge)
        else:
            netlists = [
                space.folded(network, family) if family.architecture == "folded" else network
            ]
    except (InputError, RequirementError) as error:
        return _passed_over(space, family, refusal(space.netlist, error)["message"])
    networks = [Network(family, netlist, place) for place, netlist in enumerate(netlists)]
    descent, sample = space.descent(networks[0]), None
    if choice := descent.shortest_uniform(space.wide_bits):
        machines = space.machines(networks[0], few=True)
        tried = (descent.trial(replace(choice, machine=machine)) for machine in machines)
        sample = min(tried, key=lambda trial: trial.price(space.goal.minimize))
    return Survey(list(descent.trials.values()), networks, sample)


def _passed_over(space: Space, family: Family, reason: str) -> Survey:
    network = Network(family, space.netlist)
    return Survey([Trial(network, None, family.columns, Assessment(reason=reason))])


def _least_energy_pj(family: Family, network: Netlist, workload: Workload) -> float:
    """Of one firing in very short words, for the PEs that will be neither pruned nor analog."""
    circuit = network.circuit
    counted = [
        k.name for k in circuit if k.kind == "hidden" or not (family.pruned or family.analog)
    ]
    if not counted or workload.masks[:, workload.floating].any():
        return 0.0
    circuit = uniform(network, workload, _OPTIMISTIC_BITS).circuit
    hardware = build_hardware(circuit, network.technology)
    return sum(hardware.firing_pj(circuit[name]) for name in counted)


def _by_digits(space: Space, family: Family, network: Netlist, judge: Judge) -> Survey:
    """Its designs come with their words, so there is nothing left to narrow."""
    assert space.goal.max_error
    notes = dict(space.known)
    search = DigitSearch(
        network, judge.workload, space.goal.max_error, space.goal.technology, space.quick, notes
    )

    def error_of(netlist: Netlist) -> float:
        figures: dict[str, Any] = judge.assessment(netlist, screen=False).figures
        return float(figures.get("total_error_bound", math.inf))

    networks = (Network(family, each, place) for place, each in enumerate(search.designs(error_of)))
    trials = [space.descent(each).trial(Choice.of(0)) for each in networks]
    return Survey(trials, notes={key: notes[key] for key in notes if key not in space.known})


def _pruned(space: Space, family: Family, network: Netlist, judge: Judge) -> list[Netlist]:
    losable = space.fresh.losable if space.fresh else None
    pruner = Pruner(network, judge.workload, fold=family.architecture == "folded", losable=losable)

    def recalls(size: int) -> bool:
        return judge.assessment(uniform(pruner.at(size), judge.workload, space.wide_bits)).recalls

    steps = range(math.ceil(math.log(max(pruner.most, 1), _LINK_STEP)) + 1)
    sizes = sorted({min(round(_LINK_STEP**step), pruner.most) for step in steps})
    # Upwards, since small circuits are quick to try, and large loops are not always stable.
    low, doubling = 0, round(math.log(2, _LINK_STEP))
    for high in reversed(range(len(sizes) - 1, -1, -doubling)):
        if recalls(sizes[high]):
            fewest = sizes[bisect_left(sizes, True, low, high, key=recalls)]
            factors = _LINK_FACTORS if pruner.folds else _FEW_LINK_FACTORS
            wanted = [
                min(round(k * fewest), pruner.most) for k in factors[: 1 if space.quick else None]
            ]
            first = wanted[0] if recalls(wanted[0]) else fewest
            return [pruner.at(size) for size in dict.fromkeys([first, *wanted, fewest])]
        low = high + 1
    return [pruner.at(pruner.most)]


def _analog(space: Space, network: Netlist, workload: Workload) -> Netlist:
    """An empty cell of a crossbar costs as much as a full one, so nothing is pruned."""
    pruner = Pruner(network, workload)
    network = pruner.at(pruner.most) if pruner.folds and not space.kept.wiring else network
    floating = [layer.name for layer in network.circuit if layer.kind == "floating"]
    devices = devices_of(space.netlist)
    blocks = multiplied_blocks(space.netlist.design.circuit)
    own_bits = max((b.formats[0].bits for k, b in blocks if k.name in devices), default=0)
    edit = network.edit()
    for name, table in (devices or dict.fromkeys(floating, ASSUMED_DEVICES)).items():
        edit.set(name, analog=table)
    return plainly_rounded(edit.done(), own_bits or _ANALOG_LEVEL_BITS)


def narrow(space: Space, start: tuple[Network, Choice]) -> list[Trial]:
    """The shortest words of a network, on the machine that suited its family."""
    descent = space.descent(start[0])
    if choice := descent.shortest_uniform(space.wide_bits, start[1].machine):
        for each in [choice] if space.quick else [descent.widened(choice), choice]:
            descent.narrowed(each, space.goal.minimize)
    return list(descent.trials.values())


def variations(space: Space, trial: Trial) -> list[tuple[Network, Choice, str]]:
    """Other datapaths and aims to narrow a good design for."""
    network, choice, objective = trial.network, trial.choice, space.goal.minimize
    assert choice
    changes: list[dict[str, Any]] = [{}]
    if not network.family.analog:
        if choice.machine.accumulate != "changes":
            changes.append({"accumulator_bits": choice.floating_bits + choice.floating_spare + 6})
        changes.append({"rounding": "half_up"})
        if has_loop(network.netlist.circuit):
            changes += [{"residual_bits": 1}, {"residual_bits": 2}, {"residual_bits": 4}]
    fixed = space.kept.names | {
        "accumulator_bits" for k in space.kept.names if k == "accumulator_format"
    }
    varied = [(network, replace(choice, **k), objective) for k in changes if fixed.isdisjoint(k)]
    return varied + [(network, choice, "area")] * (objective != "area")


def polish(space: Space, start: tuple[Network, Choice, str]) -> list[Trial]:
    network, choice, objective = start
    descent = space.descent(network)
    descent.polished(descent.widened(choice), objective)
    return list(descent.trials.values())


def retime(space: Space, trial: Trial) -> list[Trial]:
    """The same arithmetic on every machine."""
    choice, descent = trial.choice, space.descent(trial.network)
    assert choice
    descent.trials[choice] = trial
    for machine in space.machines(trial.network, few=False):
        descent.trial(replace(choice, machine=machine))
    return list(descent.trials.values())
