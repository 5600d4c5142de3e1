"""`explore`: from a user's limits to a goal, a search, and the confirmation of what it found."""

import math
import pickle
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from apnn_hw import limits
from apnn_hw.arithmetic import parse_time
from apnn_hw.authoring.patterns import map_patterns
from apnn_hw.errors import InputError, choose, located, require_count, require_number
from apnn_hw.files import Table, read_table
from apnn_hw.hardware.structure import INTERFACES
from apnn_hw.hardware.technology import Technology, TechnologyLike
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.building import in_technology
from apnn_hw.progress import Progress, shows_progress
from apnn_hw.studies.digits.search import NOTED
from apnn_hw.studies.explore.exploration import Exploration
from apnn_hw.studies.explore.families import Family, devices_of
from apnn_hw.studies.explore.goal import OBJECTIVES, Goal
from apnn_hw.studies.explore.holdout import split_rows
from apnn_hw.studies.explore.kept import Kept
from apnn_hw.studies.explore.space import Space
from apnn_hw.studies.explore.stages import Stages
from apnn_hw.studies.sweep.journal import Journal
from apnn_hw.studies.synthesis.fpga import PARTS, FpgaPart
from apnn_hw.studies.synthesis.synthesis import require_tools, synthesize
from apnn_hw.workers.pool import Pool

__all__ = ["explore"]

_CHIPS, _CHIPS_FOR_A_YIELD = 16, 100
_PARTS = {
    f"{family}-{part.name.split()[-1].lower()}".removeprefix("ice40-"): (family, part)
    for family, parts in PARTS.items()
    for part in parts
}


@shows_progress
def explore(
    netlist: Netlist,
    max_error: float | None = None,
    input_noise: float | None = None,
    *,
    min_accuracy: float | None = None,
    min_yield: float | None = None,
    chips: int | None = None,
    max_area_um2: float | None = None,
    part: str | None = None,
    max_luts: int | None = None,
    max_dsps: int | None = None,
    max_brams: int | None = None,
    max_latency: str | None = None,
    min_throughput: float | None = None,
    clock: str | None = None,
    programmable: bool = False,
    keep: str | Iterable[str] = (),
    minimize: str = "energy",
    interface: str | None = None,
    rtl: bool = True,
    analog: bool | None = None,
    stimuli: Any = None,
    test: Any = None,
    technology: TechnologyLike = None,
    quick: bool = False,
    synth: bool = False,
    resume_in: str | PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = None,
) -> Exploration:
    """Find the cheapest circuit within the limits, and the front of those that rival it.

    Args:
        max_error: The limit on total error, with Gaussian `input_noise` on every clamped neuron.
        input_noise: By default that of the netlist's `[masks]`, or else 0.01.
        min_accuracy: The share of a classifier's answers that must be right, from 0 to 1.
        min_yield: The share of so many `chips` of an analog design that must meet the limits.
        part: An FPGA that the design must fit: "hx8k", "ecp5-25f", "ecp5-45f" or "ecp5-85f".
        max_area_um2, max_luts, max_dsps, max_brams: Budgets. The last three need an FPGA.
        max_latency: A time such as "50ns", for the slowest recall.
        min_throughput: In recalls a second.
        clock: Such as "50MHz". The logic is pipelined to meet it.
        programmable: The weights must be rewritable, and stay as `learn` needs them.
        keep: Keys that must stay as written, as in "lanes" or "layers.x.state_format".
        minimize: "energy", "area" or "latency".
        interface: The export that is priced: by default "plain", or "stream" for a `part`.
        rtl: If False, self-timed and staggered designs are tried too. They are not RTL.
        analog: Whether analog PEs may be chosen. By default they may if the netlist describes
            their devices, and are otherwise tried on assumed devices, for comparison only.
        stimuli: What to recall, in place of the library; or a family of clamp masks.
        test: Labelled patterns. Every second one is kept from the search, for the final accuracy.
        technology: A built-in name, a TOML file or a mapping. By default, the netlist's own.
        quick: Try fewer networks, and do not polish their words.
        synth: Put the chosen design through `synthesize`.
        resume_in: A folder in which trials are noted, so that an interrupted search can go on.
        workers, scheduler: How many local processes to use, or the address of a Dask scheduler.
    """
    if max_error is None and min_accuracy is None:
        raise InputError("there is no limit to design for; give max_error or min_accuracy")
    positive = {
        "max_error": max_error,
        "max_area_um2": max_area_um2,
        "min_throughput": min_throughput,
    }
    for name, limit in positive.items():
        require_number(name, 1 if limit is None else limit, 1e-100)
    for name, limit in (("min_accuracy", min_accuracy), ("min_yield", min_yield)):
        require_number(name, limit or 0, 0, 1)
    chips = (_CHIPS_FOR_A_YIELD if min_yield else _CHIPS) if chips is None else chips
    require_count("chips", chips)
    limits.CHIPS.check(chips)
    if (min_accuracy is not None or test is not None) and netlist.spec.mapping.classes is None:
        raise InputError("accuracy needs classes, and [mapping] has none; use max_error alone")
    if min_yield and not (analog or (analog is None and devices_of(netlist))):
        raise InputError(
            "min_yield: only analog PEs have one, and none may be chosen; leave it out"
        )
    source, chosen = _on_its_part(netlist, technology, part)
    given = {"area_um2": max_area_um2, "luts": max_luts, "dsps": max_dsps, "brams": max_brams}
    goal = Goal(
        max_error=max_error,
        min_accuracy=min_accuracy,
        min_yield=min_yield,
        chips=chips,
        input_noise=_input_noise(netlist, input_noise),
        budgets=_budgets(given, chosen, source.technology),
        part=chosen.name if chosen else None,
        max_latency_ps=_time_ps("max_latency", max_latency, netlist),
        min_throughput=min_throughput,
        clock_ps=_time_ps("clock", clock, netlist),
        programmable=programmable or any(k.programmable for k in netlist.spec.layers.values()),
        minimize=choose(minimize, OBJECTIVES, "cost to minimize"),
        technology=source.technology,
        interface=choose(interface or ("stream" if part else "plain"), INTERFACES, "interface"),
    )
    if synth and goal.technology.flow:
        require_tools(goal.technology, energy=False)
    if isinstance(stimuli, (str, PathLike)):
        stimuli = read_table(Path(stimuli))
    labelled = None if test is None else map_patterns(netlist, test)
    searched, rows = split_rows(source, labelled, min_accuracy, has_stimuli=stimuli is not None)
    space = Space(Kept.of(searched, keep), stimuli, rows, goal, quick, rtl)
    space.judge(Family("iterated"))  # Faults of the netlist or the stimuli are raised here.
    given_runs = stimuli.digest if isinstance(stimuli, Table) else pickle.dumps((stimuli, rows))
    inputs = (searched.digest, given_runs, pickle.dumps(rows), goal, space.kept.keys, quick, rtl)
    journal = Journal(Path(resume_in, "trials.csv") if resume_in else None, *inputs)
    space.known.update(journal.earlier())
    resumed = sum(not key.startswith(NOTED) for key in space.known)
    with Pool(workers, scheduler) as pool:
        found = Stages(space, pool, journal, analog, progress).run()
    designs = [
        each if each.trained and goal.programmable else each.made_from(source)
        for each in found.designs
    ]
    found = replace(found, source=source, designs=designs, resumed=resumed)
    found = replace(found, baseline_netlist=found.baseline_netlist.made_from(source))
    if synth:
        options: dict[str, Any] = found.export_options(found.best)
        found = replace(found, synthesis=synthesize(found.netlist, **options))
    journal.remove()
    return found


def _input_noise(netlist: Netlist, given: float | None) -> float:
    masks = netlist.spec.masks
    is_written = masks is not None and "noise" in masks.model_fields_set
    return given if given is not None else masks.noise if masks and is_written else 0.01


def _on_its_part(
    netlist: Netlist, technology: TechnologyLike, part: str | None
) -> tuple[Netlist, FpgaPart | None]:
    source = in_technology(netlist, technology)
    if part is None:
        return source, None
    family, chosen = _PARTS[choose(str(part).lower().removeprefix("ice40-"), _PARTS, "part")]
    if source.technology.flow.get("fpga") == family:
        return source, chosen
    if technology is not None:
        raise InputError(f"part: the {chosen.name} needs the technology {family}; leave that out")
    return in_technology(netlist, family), chosen


def _budgets(
    given: dict[str, float | None], part: FpgaPart | None, technology: Technology
) -> dict[str, float]:
    budgets: dict[str, float] = {}
    if part:
        budgets = {
            "luts": part.luts,
            "flip_flops": part.luts,
            "dsps": part.dsps,
            "brams": part.brams,
        }
    for key, most in given.items():
        if most is None:
            continue
        require_number(f"max_{key}", most, 0)
        if key != "area_um2" and not technology.is_fpga:
            raise InputError(f"max_{key}: {technology.name} is no FPGA; name a part, ice40 or ecp5")
        budgets[key] = min(most, budgets.get(key, math.inf))
    return budgets


def _time_ps(name: str, time: str | None, netlist: Netlist) -> int | None:
    with located(name):
        if time is None:
            return None
        if not (time_ps := parse_time(time, netlist.spec.time_unit, period=name == "clock")):
            raise InputError("no recall takes no time; use 1 ps or more")
        return time_ps
