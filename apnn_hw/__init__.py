"""A bit-exact, event-driven simulator of alternating projection neural network hardware.

Names are imported when first used, so that a command starts only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from apnn_hw.circuit import Circuit as Circuit
    from apnn_hw.engines import Result as Result
    from apnn_hw.engines import Trace as Trace
    from apnn_hw.engines import simulate as simulate
    from apnn_hw.errors import InputError as InputError
    from apnn_hw.errors import RequirementError as RequirementError
    from apnn_hw.export.tables import write_states as write_states
    from apnn_hw.export.tables import write_trace as write_trace
    from apnn_hw.netlist import Netlist as Netlist
    from apnn_hw.netlist import load as load
    from apnn_hw.plots.kinds import plot as plot
    from apnn_hw.plots.style import save_figure as save_figure
    from apnn_hw.studies.summary import summarize as summarize

_HOMES = {
    "Circuit": "circuit",
    "InputError": "errors",
    "Netlist": "netlist",
    "RequirementError": "errors",
    "Result": "engines",
    "Trace": "engines",
    "load": "netlist",
    "plot": "plots.kinds",
    "save_figure": "plots.style",
    "simulate": "engines",
    "summarize": "studies.summary",
    "write_states": "export.tables",
    "write_trace": "export.tables",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'apnn_hw' has no attribute {name!r}")
    return getattr(import_module(f"apnn_hw.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
