"""A netlist and its stimuli in, a `Result` out.

An engine answers one `Query`: what these runs do up to these times. It keeps no history. A
`Result` asks further queries as they are needed, which is exact because runs are repeatable.
"""

from apnn_hw.engines.result import Result
from apnn_hw.engines.simulation import simulate
from apnn_hw.engines.stimuli import Stimuli, read_stimuli
from apnn_hw.engines.trace import Trace

__all__ = ["Result", "Stimuli", "Trace", "read_stimuli", "simulate"]
