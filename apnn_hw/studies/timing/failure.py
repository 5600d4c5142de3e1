"""A netlist and a stimulus that show how delays break a network."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from apnn_hw import limits
from apnn_hw.arithmetic import parse_time
from apnn_hw.files import refuse_overwrite, together, write_csv
from apnn_hw.loop.growth import Budget
from apnn_hw.netlist import Netlist
from apnn_hw.progress import Progress, shows_progress
from apnn_hw.reports import Report
from apnn_hw.studies.timing.clamping import Clamping, clamping_of
from apnn_hw.studies.timing.clockings import synchronous, synchronous_period_ps
from apnn_hw.studies.timing.finding import Finding
from apnn_hw.studies.timing.rules import VERDICT_WORK, Method, judge

__all__ = ["Failure", "with_random_start", "write_failure"]

_MOST_PERIODS = 16
_SETTLED_TAUS = 8


class Failure(Report):
    """The files that replay a divergence, if one was found, and the reason either way."""

    failure_netlist: Path | None = None
    failure_stimulus: Path | None = None
    failure_grounds: str


@shows_progress
@together()
def write_failure(
    netlist: Netlist, folder: str | PathLike[str], stimuli: Any = None, *, progress: Progress = None
) -> Failure:
    """Write `failure.toml` and `failure.csv`, if some timing makes the network diverge."""
    path, table = Path(folder, "failure.toml"), Path(folder, "failure.csv")
    refuse_overwrite([path, table], [*netlist.files, stimuli])
    clamping = clamping_of(netlist, stimuli)
    broken, found = _broken(netlist, clamping)
    if broken is None:
        return Failure(failure_grounds=found.grounds)
    circuit = netlist.circuit
    columns = np.flatnonzero(circuit.visible)
    stimulus = clamping.clamps[found.case, columns]
    write_csv(table, [circuit.names[column] for column in columns], [stimulus.tolist()])
    comment = (
        f"{netlist.name}: {found.grounds}.\n"
        "The start is random, since a tidy one may never excite the unstable mode.\n"
        f"Replay it with: apnn-hw run {path.name} --stimulus {table.name}"
    )
    with_random_start(broken).save(path, {"": comment})
    return Failure(failure_netlist=path, failure_stimulus=table, failure_grounds=found.grounds)


def _broken(netlist: Netlist, clamping: Clamping) -> tuple[Netlist | None, Finding]:
    """The plainest timing that diverges; or None, with the reason."""
    circuit, budget = netlist.circuit, Budget(2 * VERDICT_WORK)
    if judge(circuit, clamping, budget, Method(rough=True, any_timing=True)).converges:
        return None, Finding("converges", "no delays can break it")
    for how, candidate in _candidates(netlist, clamping, budget) if clamping.is_known else ():
        found = judge(candidate.circuit, clamping, budget)
        if found.verdict == "diverges":
            grounds = f"it diverges {how}, where errors go ×{found.growth:.5g} each period"
            return candidate, Finding("diverges", grounds, found.growth, found.case)
    way_out = "" if clamping.is_known else "; give a stimulus to say which neurons are clamped"
    return None, Finding("unknown", f"no failure was found{way_out}")


def _candidates(
    netlist: Netlist, clamping: Clamping, budget: Budget
) -> Iterator[tuple[str, Netlist]]:
    yield "under its own timing", netlist
    circuit = netlist.circuit
    period_ps = synchronous_period_ps(circuit)
    plain, scan = synchronous(netlist, period_ps).circuit, Budget(budget.left / 2)
    for late in range(_MOST_PERIODS + 1):
        method = Method(rough=True, extra_delay_ps=late * period_ps)
        if judge(plain, clamping, scan, method).verdict == "diverges":
            keys = {"delay": f"{late * period_ps}ps", "self_delay": 0}
            delays = {(layer.name, block.source): keys for layer, block in circuit.feedback_blocks}
            how = f"on one clock, with a delay of {late} × the period between neurons"
            yield how, synchronous(netlist, period_ps, delays)
            break

    # An error that changes sign at each edge then meets |T4|, so this breaks all that can break.
    period_ps = max(
        period_ps,
        _SETTLED_TAUS * max(max(k.pe.node.tau_ps, round(k.pe.slowest_tau_ps)) for k in circuit),
    )
    netlist = netlist.set({"time_unit": netlist.spec.time_unit or "ps"})
    period = period_ps / parse_time(1000, netlist.spec.time_unit) * 1000
    delays = {}
    for layer, block in circuit.feedback_blocks:
        limits.VALUES.check(block.shape[0] * block.shape[1])
        delays[layer.name, block.source] = {"delay": period * (block.dense() > 0)}
    how = "on one clock, with each link of positive weight a period late"
    yield how, synchronous(netlist, period_ps, delays)


def with_random_start(netlist: Netlist) -> Netlist:
    """With random initial states, within the library's range so that no format changes."""
    random, edit = np.random.default_rng(0), netlist.edit()
    for layer in netlist.circuit:
        if layer.kind == "floating":
            values = np.r_[netlist.library.ideal[:, layer.span].ravel(), 0.0]
            low, high = (values.min(), values.max()) if values.any() else (-0.5, 0.5)
            initial = layer.state_format.convert(random.uniform(low, high, layer.size))
            edit.set(layer.name, initial=initial)
    return edit.done()
