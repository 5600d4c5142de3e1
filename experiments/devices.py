"""The PCM and RRAM presets beside the code of AIHWKit, if that can be imported."""

from importlib.util import find_spec

import numpy as np
from scipy.stats import ks_2samp

import apnn_hw
from experiments.common import NETLISTS, parser, publish

HOUR_S, DAY_S = 3600, 86_400


def our_weights(weights, preset, age_s, **keys):
    """One reading of each weight, with its read noise."""
    analog = {"preset": preset, "age_s": age_s, **keys}
    y = {"kind": "floating", "size": len(weights), "from": {"x": {"weights": weights}}}
    x = {"kind": "input", "size": weights.shape[1]}
    netlist = apnn_hw.Netlist({"layers": {"x": x, "y": y | {"analog": analog}}})
    return apnn_hw.simulate(netlist, np.eye(x["size"]), until="15ns").state["y"].T


def kit_pcm_weights(weights, age_s, read_noise=1.0):
    """Programmed, drifted, read and compensated, in the order of the kit's inference tile."""
    import torch
    from aihwkit.inference.compensation.drift import GlobalDriftCompensation
    from aihwkit.inference.noise.pcm import PCMLikeNoiseModel

    model, targets = PCMLikeNoiseModel(read_noise_scale=read_noise), torch.tensor(weights)
    conductances, mapping = model.g_converter.convert_to_conductances(targets)
    fresh = [model.apply_programming_noise_to_conductance(each) for each in conductances]
    aged = [
        model.apply_drift_noise_to_conductance(g, model.generate_drift_coefficients(target), age_s)
        for g, target in zip(fresh, conductances, strict=True)
    ]
    before, now = (model.g_converter.convert_back_to_weights(g, mapping) for g in (fresh, aged))
    compensation = GlobalDriftCompensation()
    return (now * compensation.apply(now, compensation.readout(before))).numpy()


def kit_rram_weights(weights, age_s):
    import torch
    from aihwkit.inference.noise.reram import ReRamWan2022NoiseModel

    return ReRamWan2022NoiseModel(g_max=40.0).apply_noise(torch.tensor(weights), age_s).numpy()


def weight_rows(size):
    weights = np.random.default_rng(0).normal(0, 0.3, (size, size)).clip(-1, 1)
    quiet = {"absolute_read_noise": 0}
    cases = [("pcm", age_s, {}, kit_pcm_weights) for age_s in (HOUR_S, 365 * DAY_S)]
    cases += [("rram", age_s, quiet, kit_rram_weights) for age_s in (1, DAY_S)]
    for preset, age_s, keys, kit in cases:
        ours, theirs = our_weights(weights, preset, age_s, **keys), kit(weights, age_s)
        errors = [(each - weights).ravel() for each in (ours, theirs)]
        rms = (f"{np.sqrt(np.mean(each**2)):.4f}" for each in errors)
        yield (
            f"{preset} at {age_s:,} s: rms weight error",
            *rms,
            f"{ks_2samp(*errors).statistic:.3f}",
        )


def unstable_row(chips):
    keys = {"layers.y.analog": {"preset": "pcm", "age_s": HOUR_S, "pcm_read_noise": 0}}
    floats = {"defaults.state_format": "float", "defaults.weight_format": "float"}
    netlist = apnn_hw.load(NETLISTS / "digits.toml", floats | keys)
    weights = np.hstack([block.dense() for block in netlist.ideal.circuit["y"].blocks])
    loops = (kit_pcm_weights(weights, HOUR_S, 0.0)[:, -len(weights) :] for _ in range(chips))
    theirs = np.mean([np.abs(np.linalg.eigvals(loop)).max() >= 1 for loop in loops])
    ours = apnn_hw.chip_yield(netlist, chips=chips, workers=1).unstable.mean()
    return (
        f"pcm at {HOUR_S:,} s: unstable digits chips of {chips:,}",
        f"{ours:.1%}",
        f"{theirs:.1%}",
        "",
    )


def main():
    options = parser(__doc__).parse_args()
    if find_spec("aihwkit") is None:
        print("AIHWKit cannot be imported, so there is nothing to compare with.")
        return
    import torch

    torch.manual_seed(0)
    rows = [*weight_rows(30 if options.quick else 300), unstable_row(10 if options.quick else 1000)]
    publish(options, "presets", ["figure", "apnn_hw", "AIHWKit", "KS distance"], rows)


if __name__ == "__main__":
    main()
