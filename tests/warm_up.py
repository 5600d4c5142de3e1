"""Compile each kernel once, so that parallel test workers do not all do it."""

import apnn_hw
from tests.conftest import NETLISTS

if __name__ == "__main__":
    for engine in ("compiled", "simpy"):
        for trigger in ("clock", "change"):
            netlist = apnn_hw.load(NETLISTS / "xor.toml", {"layers.y.trigger": trigger})
            apnn_hw.simulate(netlist, engine=engine)
