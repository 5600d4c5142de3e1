"""Every kind of PE and of clocking: a whole `run`, to its outcome, with its summary."""

import apnn_hw
from experiments.benchmark.growth import run_command
from experiments.benchmark.harness import duration, timed
from experiments.common import NETLISTS

STYLES = {
    "16-bit, one clock": [],
    "float": ["defaults.state_format=float", "defaults.weight_format=float"],
    "32-bit": ["defaults.state_format=s32", "defaults.weight_format=s32"],
    "narrow accumulator": ["defaults.accumulator_format=s24f20"],
    "64-bit accumulator": ["defaults.accumulator_format=s64f40"],
    "serial, 4 lanes": ["defaults.accumulator_format=s24f20", "defaults.lanes=4"],
    "table": ["layers.y.function=relu"],
    "stochastic rounding": ["defaults.rounding=stochastic"],
    "carried residual (dithers to the cap)": ["defaults.residual_bits=2"],
    "limit cycle, θ = 1.9": ["defaults.relaxation=1.9"],
    "analog, mismatch": ["layers.y.analog.tau=10ns", "layers.y.analog.mismatch=0.001"],
    "analog, read noise": ["layers.y.analog.read_noise=0.001"],
    "skewed clocks": ["defaults.skew=5ns"],
    "staggered": ["defaults.period=auto", "layers.y.phase=staggered"],
    "a clock each, with delays": ["defaults.period_spread=0.1", "defaults.delay.uniform=[0,5ns]"],
    "jitter": ["defaults.jitter=1ns"],
    "Poisson": ["layers.y.trigger=poisson"],
    "self-timed, with delays": ["layers.y.trigger=change", "defaults.delay.uniform=[0,1ns]"],
}


def every_style():
    yield "PE or clocking", "digits, API", "digits, CLI", "crops, API", "crops, CLI"
    for style, sets in STYLES.items():
        seconds = []
        for path in (NETLISTS / "digits.toml", NETLISTS / "crops.toml"):

            def work(path=path, sets=sets):
                return apnn_hw.summarize(apnn_hw.simulate(apnn_hw.load(path, sets)))

            seconds.append(timed(work, seconds=0.1, fewest=1)[0])
            seconds.append(run_command("run", path, *(f"--set={text}" for text in sets))[0])
        yield style, *map(duration, seconds)


TABLES = [every_style]
