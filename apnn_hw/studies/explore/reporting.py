"""The last measurements of a search: confirming designs, and the figures that are reported."""

import math
from collections.abc import Mapping
from dataclasses import replace

from apnn_hw.engines import simulate
from apnn_hw.errors import InputError
from apnn_hw.netlist import Netlist
from apnn_hw.studies.explore.circuits import MOST_BITS, Network, described, uniform
from apnn_hw.studies.explore.descent import Trial
from apnn_hw.studies.explore.families import Family
from apnn_hw.studies.explore.judge import Assessment, Judge, accuracy_figures, priced
from apnn_hw.studies.explore.machines import Implementation
from apnn_hw.studies.explore.space import Space

__all__ = ["baseline", "confirm", "in_uniform_words", "steps"]


def _reported(space: Space, judge: Judge, netlist: Netlist, load: float) -> Assessment:
    """Errors on runs that have steered nothing. They can only add to the `load`."""
    found = judge.assessment(netlist, screen=False)
    if not found.figures:
        return found
    figures, limit = found.figures, space.goal.max_error or math.inf
    if untouched := space.rows.untouched:
        figures = figures | accuracy_figures(netlist, untouched, space.goal.input_noise, 0)
    if figures.get("yield", 1) < (space.goal.min_yield or 0):
        load = math.inf
    elif "yield" not in figures:
        is_sample = judge.workload.is_sample
        error = figures["total_error_interval"][1] if is_sample else figures["total_error"]
        load = max(load, (error / limit) ** 2)
    return replace(found, figures=figures, load=load)


def _confirmed(space: Space, netlist: Netlist, trial: Trial) -> Assessment:
    confirmed = space.confirming.assessment(netlist, screen=False)
    load = max(confirmed.load, trial.assessment.load)
    return _reported(space, space.reporting, netlist, load) if confirmed.recalls else confirmed


def confirm(space: Space, trials: list[Trial]) -> list[tuple[Trial, Netlist]]:
    """Designs of one network, built anew, and simulated on runs that the search never saw."""
    builder, errors, confirmed = space.builder(trials[0].network), {}, []
    for trial in trials:
        assert trial.choice
        netlist = space.delivered(builder.build(trial.choice), trial.figures.get("max_steps"))
        machine = trial.choice.machine
        if (words := trial.choice.words) not in errors:
            errors[words] = _confirmed(space, netlist, trial)
        found = errors[words]
        if found.recalls:
            found = priced(found, simulate(netlist), space.goal, machine.stages)
        confirmed.append((replace(trial, assessment=found), netlist))
    return confirmed


def _dense(space: Space, family: Family) -> Network:
    network = space.wired(family)
    return Network(
        family, space.folded(network, family) if family.architecture == "folded" else network
    )


def in_uniform_words(space: Space, network: Network, bits: int) -> tuple[Trial, Netlist]:
    words = uniform(network.netlist, space.judge(network.family).workload, bits)
    judge = space.judge(network.family)
    netlist = space.builder(network).finished(words, Implementation())
    found = judge.stopped(judge.assessment(netlist, screen=False), netlist)
    netlist = space.delivered(netlist, found.figures.get("max_steps"))
    unseen = space.confirming if space.fresh else space.reporting
    found = _reported(space, unseen, netlist, found.load)
    if found.figures:
        # A clock is asked of the chosen design. Others are shown at the one that they reach.
        goal = replace(space.goal, clock_ps=None)
        found = priced(found, simulate(netlist), goal, None)
    return Trial(
        network, None, described(network.family, netlist, Implementation()), found
    ), netlist


def baseline(space: Space, _: object = None) -> tuple[Trial, Netlist, int]:
    """Dense, folded where it can be, in the shortest word from which all up to a wide one pass.

    If no word passes, the circuit is given in that wide one.
    """
    try:
        network = _dense(space, Family("iterated" if space.kept.wiring else "folded"))
    except InputError:
        network = _dense(space, Family("iterated"))
    judge = space.judge(network.family)

    def passes(bits: int) -> bool:
        words = space.kept.restored(uniform(network.netlist, judge.workload, bits))
        return judge.assessment(words).recalls

    wide = (bits for bits in (*range(space.wide_bits, MOST_BITS, 8), MOST_BITS) if passes(bits))
    if bits := next(wide, 0):
        while bits > 2 and passes(bits - 1):
            bits -= 1
    bits = bits or space.wide_bits
    return *in_uniform_words(space, network, bits), bits


def _named(changes: Mapping[str, object]) -> str:
    *others, last = (name for name in changes if changes[name])
    return f"{', '.join(others)} and {last}" if others else last


def steps(space: Space, best: Trial, bits: int) -> dict[str, Trial]:
    """The way from the baseline to the best design. All but that keep the baseline's word."""
    family, design, networks = best.network.family, best.design, {}
    if family.hidden:
        networks["hidden neurons"] = _dense(space, Family("folded", hidden=family.hidden))
    wiring = {
        "pruning": family.pruned,
        "one step": family.architecture == "one-step",
        "factoring": family.architecture == "factored",
        "relaxation": family.relaxation != 1,
        "momentum": family.momentum,
    }
    if any(wiring.values()):
        networks[_named(wiring)] = best.network
    rest = {
        "signed digits" if family.by_digits else "precision": True,
        "analog PEs": family.analog,
        "shared PEs": design.pes,
        "accumulated changes": design.accumulate == "changes",
        "lanes": design.lanes,
        "clocking": design.clocking != "one clock",
    }
    trials = {name: in_uniform_words(space, each, bits)[0] for name, each in networks.items()}
    return trials | {_named(rest): best}
