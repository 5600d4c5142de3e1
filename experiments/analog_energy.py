"""The energy of one recall of the digits, digital beside analog, at the same limit on error."""

import numpy as np

import apnn_hw
from experiments.calibration import EFFECTS
from experiments.common import NETLISTS, parser, publish

MAX_ERROR = 0.02
TECHNOLOGY = {"state_volts": 0.2}
DEVICES = EFFECTS | {"stuck_on": 0.00075, "stuck_off": 0.00075, "tau": "10ns"}
SAMPLING = {"defaults.period": "200ps", "defaults.latency": "100ps"}


def digital(netlist, bits):
    return netlist.set({f"defaults.{word}_format": f"s{bits}" for word in ("state", "weight")})


def analog(netlist, bits):
    """One calibrated chip, whose inputs pass through DACs and whose outputs through ADCs."""
    words = {"defaults.state_format": f"s{bits}", "defaults.weight_format": "s7"}
    return apnn_hw.calibrate_chip(netlist.set(words | SAMPLING | {"layers.y.analog": DEVICES}))


def shortest(netlist, build, widths):
    """The cells of the first word length that meets the limit."""
    for bits in widths:
        result = apnn_hw.simulate(build(netlist, bits))
        if (error := np.sqrt(np.mean(result.rms_error**2))) <= MAX_ERROR:
            cost = apnn_hw.costs(result, TECHNOLOGY)
            parts = ("energy_pj", "energy_analog_pj", "energy_conversion_pj")
            return bits, f"{error:.3f}", *(f"{cost[part]:,.0f}" for part in parts)
    return "none", "", "", "", ""


def main():
    options = parser(__doc__).parse_args()
    iterated = apnn_hw.load(NETLISTS / "digits.toml")
    forms = {"folded": iterated.set({"layers.y.from.y": None})}
    forms |= {} if options.quick else {"iterated": iterated}
    publish(
        options,
        "analog-energy",
        [
            "circuit",
            "state bits",
            "rms error",
            "energy (pJ)",
            "crossbar and amplifiers",
            "converters",
        ],
        [
            (f"{form}, {build.__name__}", *shortest(netlist, build, range(4, 17)))
            for form, netlist in forms.items()
            for build in (digital, analog)
        ],
    )


if __name__ == "__main__":
    main()
