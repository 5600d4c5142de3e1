"""The timing verdict on every clocking of four workloads, and on random loops near the edge."""

from collections import Counter

import numpy as np

import apnn_hw
from apnn_hw.studies.timing.clockings import clockings, reclocked
from experiments.common import NETLISTS, parser, publish

WORKLOADS = ("digits", "crops", "erasures", "bursts")
PERIOD_PS = 10_000
LONG_PERIODS = 100_000
STYLES = {
    "free-running": lambda random, size: {"period_spread": 0.2, "skew": PERIOD_PS},
    "near-equal clocks": lambda random, size: {
        "period": PERIOD_PS + random.permutation(3 * size)[:size],
        "skew": PERIOD_PS,
    },
    "jittered": lambda random, size: {"jitter": 3000, "skew": PERIOD_PS},
    "Poisson": lambda random, size: {"trigger": "poisson"},
    "self-timed": lambda random, size: {
        "trigger": "change",
        "latency": random.integers(6000, PERIOD_PS, size),
    },
}


def styles_of(workload):
    netlist = apnn_hw.load(NETLISTS / f"{workload}.toml", {"defaults.delay.per_distance": "50ps"})
    styles = clockings(netlist)
    return styles | {
        "jittered": reclocked(netlist, period="auto", jitter="500ps"),
        "Poisson": reclocked(netlist, period="auto", trigger="poisson"),
    }


def verdict_text(netlist):
    found = apnn_hw.timing_verdict(netlist)
    growth = f" ×{found.growth_per_period:.3f}" if found.growth_per_period else ""
    return f"`{found.timing_verdict}`{growth}"


def errors_at(netlist, periods, samples):
    """With no input, the state is the error."""
    times_ps = np.linspace(0, periods * PERIOD_PS, samples).astype(int)
    states = apnn_hw.simulate(netlist, until=0).sample(times_ps)[0]
    return np.nan_to_num(np.abs(states), nan=np.inf).max(axis=1)


def loop_near_the_edge(seed):
    """Its gain is within 5% of that at which an error ends 1,000 periods at its first size."""
    random, style = np.random.default_rng(seed), list(STYLES)[seed % len(STYLES)]
    size = int(random.integers(2, 7))
    weights = random.normal(size=(size, size))
    weights += random.integers(2) * weights.T
    weights /= np.abs(np.linalg.eigvals(weights)).max()
    link = {"delay": {"uniform": [0, int(random.choice([0, 5000, 20_000]))]}}
    layer = {"kind": "floating", "size": size, "initial": random.normal(size=size)}
    layer |= {"latency": int(random.integers(1000, 8000))} | STYLES[style](random, size)

    def at(gain):
        layers = {"y": layer | {"from": {"y": link | {"weights": gain * weights}}}}
        return apnn_hw.Netlist({"time_unit": "ps", "seed": seed, "layers": layers})

    low, high = 0.4, 1.6
    for _ in range(6):
        gain = (low * high) ** 0.5
        low, high = (gain, high) if errors_at(at(gain), 1000, 8)[-2:].max() < 1 else (low, gain)
    return style, at(low * random.uniform(0.95, 1.05))


def is_contradicted(netlist):
    """Whether a long run's error grows 1,000 times, or fails to shrink 1,000 times."""
    errors = errors_at(netlist, LONG_PERIODS, 2000)
    return bool(errors.max() > 1000 * errors[0] or errors[-10:].max() > errors[0] / 1000)


def edge_counts(seeds):
    counts = Counter()
    for seed in seeds:
        _, netlist = loop_near_the_edge(seed)
        verdict = apnn_hw.timing_verdict(netlist).timing_verdict
        counts[verdict, verdict.endswith("converges") and is_contradicted(netlist)] += 1
    return counts


def main():
    options = parser(__doc__).parse_args()
    workloads = {name: styles_of(name) for name in WORKLOADS[: 1 if options.quick else None]}
    styles = ["self-timed"] if options.quick else workloads["digits"]
    rows = ([style, *(verdict_text(own[style]) for own in workloads.values())] for style in styles)
    publish(options, "verdicts", ["clocking", *workloads], rows)
    counts = edge_counts(range(2 if options.quick else 500))
    verdicts = ("converges", "likely_converges", "unknown", "diverges")
    rows = [
        [each, counts[each, False] + counts[each, True], counts[each, True]] for each in verdicts
    ]
    publish(
        options, "verdicts-at-the-edge", ["verdict", "loops", "favourable, but contradicted"], rows
    )


if __name__ == "__main__":
    main()
