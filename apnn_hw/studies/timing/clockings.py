"""The same network under other clocks: the usual styles compared, and a map of stability."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from apnn_hw.arrays import Bools, Floats
from apnn_hw.circuit import Circuit
from apnn_hw.engines import Result, simulate
from apnn_hw.errors import InputError
from apnn_hw.loop.growth import Budget
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.keys.roles import Role
from apnn_hw.progress import Progress, shows_progress
from apnn_hw.reports import Columns, Tabular, columns_of
from apnn_hw.studies.measures.summary import metrics
from apnn_hw.studies.timing.clamping import clamping_of
from apnn_hw.studies.timing.rules import VERDICT_WORK, Method, judge

__all__ = [
    "clocking_costs",
    "clockings",
    "compare_clockings",
    "has_settled",
    "reclocked",
    "relaxable_layers",
    "relaxed",
    "stability_map",
    "synchronous",
    "synchronous_period_ps",
]

_FREE_SPREAD = 0.1


def reclocked(netlist: Netlist, **clock: Any) -> Netlist:
    """With these clock keys, and no others, on every floating layer. Delays stay as they are."""
    floating = [name for name, spec in netlist.spec.layers.items() if spec.kind == "floating"]
    edit = netlist.edit().clear(lambda key: key.role == Role.CLOCK, floating)
    return edit.set(floating, **clock).done()


def clockings(netlist: Netlist) -> dict[str, Netlist]:
    """The styles that it can have, with clocks as fast as its latencies and delays allow."""
    if not netlist.circuit.mask("floating").any():
        raise InputError(f"{netlist.name} has no clocks to vary; give it a floating layer")
    fastest = reclocked(netlist, period="auto")
    period = f"{fastest.circuit.cycle_ps}ps"
    styles = {"synchronous": fastest}
    others: dict[str, dict[str, Any]] = {
        "staggered": {"period": "auto", "phase": "staggered"},
        "free-running": {"period": period, "skew": period, "period_spread": _FREE_SPREAD},
        "self-timed": {"trigger": "change"},
    }
    for name, keys in others.items():
        with suppress(InputError):  # Shared PEs need one clock, and momentum needs some clock.
            (style := reclocked(netlist, **keys)).circuit  # noqa: B018
            styles[name] = style
    return styles


def has_settled(result: Result) -> Bools:
    """The runs that are settled, or that cycle or dither within their settling band."""
    is_within = (result.cycle_amplitude > 0) & (
        result.cycle_amplitude <= result.settling_band[:, -1]
    )
    return np.asarray((result.outcome == "settled") | is_within)


def clocking_costs(result: Result) -> dict[str, Any]:
    """The usual metrics, and the PEs' mean events in a run until it has settled."""
    activity = result.activity(result.stimuli.last_ps + result.settling_time_ps)
    pes = result.circuit.mask("hidden", "floating")
    return metrics(result) | {
        name: float(getattr(activity, name)[:, pes].sum(axis=1).mean())
        for name in ("firings", "changes", "link_events")
    }


class Comparison(Tabular, dict[str, Result]):
    """The result of each style of clocking, by name. Its table has a row for each."""

    def _columns(self) -> Columns:
        return columns_of({"clocking": name, **metrics(result)} for name, result in self.items())


@shows_progress
def compare_clockings(
    netlist: Netlist, stimuli: Any = None, until: str | None = None, *, progress: Progress = None
) -> Comparison:
    """Simulate the netlist as synchronous, staggered, free-running and self-timed PEs."""
    styles = clockings(netlist).items()
    return Comparison({name: simulate(each, stimuli, until=until) for name, each in styles})


def relaxable_layers(netlist: Netlist) -> list[str]:
    return [name for name, spec in netlist.spec.layers.items() if spec.is_trained_from(name)]


def relaxed(netlist: Netlist, theta: float) -> Netlist:
    """With this θ on every layer that can have one. Each keeps its β."""
    edit = netlist.edit()
    for name in relaxable_layers(netlist):
        edit.set(name, relaxation=theta, momentum=netlist.design.circuit[name].momentum or None)
    return edit.done()


def synchronous_period_ps(circuit: Circuit) -> int:
    """The circuit's own period, or a longer one if a PE needs it to finish."""
    return max([circuit.cycle_ps, *(int(k.timing.latency_ps.max()) for k in circuit.firing_layers)])


def synchronous(
    netlist: Netlist, period_ps: int, delays: Mapping[tuple[str, str], Mapping[str, Any]] = {}
) -> Netlist:
    """On one clock with no jitter, and with no delay keys but these, by layer and source."""
    edit = netlist.edit().clear(
        lambda key: (
            key.role in (Role.CLOCK, Role.DELAY) or (key.role == Role.LATENCY and key.is_random)
        )
    )
    looped = [layer.name for layer in netlist.circuit.looped_layers]
    edit.set(looped, trigger="clock", period=f"{period_ps}ps")
    for (layer, source), keys in delays.items():
        edit.link(layer, source, **keys)
    return edit.done()


def stability_map(
    netlist: Netlist, thetas: Sequence[float], delays: Sequence[int], stimuli: Any = None
) -> Floats:
    """An error's growth per period, by θ and delay; NaN where it is not known.

    All neurons share one clock, read themselves fresh, and hear the others `delay` periods late.
    """
    if not relaxable_layers(netlist):
        raise InputError(
            f"{netlist.name} has no θ to vary; give a floating layer a 'projection' link to itself"
        )
    clamping = clamping_of(netlist, stimuli)
    if not clamping.is_known:
        raise InputError("stability depends on which neurons are clamped; give a stimulus")
    period_ps = synchronous_period_ps(netlist.circuit)
    plain, growths = synchronous(netlist, period_ps), np.full((len(thetas), len(delays)), np.nan)
    for row, theta in enumerate(thetas):
        circuit = relaxed(plain, theta).circuit
        for column, delay in enumerate(delays):
            method = Method(rough=True, extra_delay_ps=delay * period_ps)
            found = judge(circuit, clamping, Budget(VERDICT_WORK / 4), method)
            if found.verdict != "unknown" and found.growth is not None:
                growths[row, column] = found.growth
    return growths
