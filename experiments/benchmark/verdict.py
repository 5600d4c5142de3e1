"""The timing verdict on 288 floating neurons whose links are up to 8 periods late."""

import apnn_hw
from experiments.benchmark.harness import require, timed
from experiments.common import NETLISTS


def delayed_crops():
    delays = {"layers.y.from.y.delay": {"uniform": [0, "80ns"]}}
    netlist = apnn_hw.load(NETLISTS / "crops.toml", delays)
    for work, study in (
        ("verdict: 288 floating neurons, delays of up to 8 periods", apnn_hw.timing_verdict),
        ("the same with the delay margin and the largest θ", apnn_hw.timing_analysis),
    ):
        seconds, found = timed(lambda study=study: study(netlist))
        require(found["timing_verdict"] == "converges", work)
        yield work, seconds, 10
    require((apnn_hw.simulate(netlist).outcome == "settled").all(), "verdict and simulation")


BUDGETS = [delayed_crops]
