"""Networks of every shape that the precision and pruning studies must handle."""

import numpy as np

from apnn_hw import Netlist, load, simulate
from tests.conftest import NETLISTS

FIXED = {"state_format": "s16", "weight_format": "s16"}


def example(name, overrides=()):
    return load(NETLISTS / f"{name}.toml", overrides)


def inputs(size):
    return {"kind": "input", "size": size}


def trained(size, *sources, **keys):
    links = {source: {"weights": "projection"} for source in sources}
    return {"kind": "floating", "size": size, "from": links, **keys}


def explicit(kind, size, function="identity", **weights):
    links = {source: {"weights": values} for source, values in weights.items()}
    return {"kind": kind, "size": size, "function": function, "from": links}


def stored(patterns, **layers):
    return Netlist({"library": {"patterns": patterns}, "defaults": FIXED, "layers": layers})


def shapes():
    random = np.random.default_rng(1)
    patterns = random.uniform(-1, 1, (4, 20))
    odd = ("a.b", 'y "1"', "*")

    def unstored(**layers):
        return Netlist({"stimulus": random.normal(size=(20, 8)), "layers": layers})

    def weights(*shape):
        return random.normal(0, 0.25, shape)

    return {
        "homogeneous": stored(patterns, y=trained(20, "y")),
        "folded": stored(patterns, x=inputs(10), y=trained(10, "x")),
        "chain": stored(patterns, x=inputs(10), m=trained(4, "x"), y=trained(6, "m")),
        "odd names": stored(
            patterns, **{odd[0]: inputs(10)}, **dict.fromkeys(odd[1:], trained(5, *odd))
        ),
        "relaxed": stored(patterns, x=inputs(10), y=trained(10, "x", "y", relaxation=1.5)),
        "bias": stored(patterns, x=inputs(10), y=trained(10, "x", "y", bias=0.001)),
        "sign": stored(np.sign(patterns), x=inputs(12), y=trained(8, "x", "y", function="sign")),
        "no library": unstored(
            x=inputs(8),
            h=explicit("hidden", 4, "tanh", x=weights(4, 8)),
            y=explicit("floating", 5, h=weights(5, 4), y=weights(5, 5)),
        ),
        "unity": unstored(
            x=inputs(2),
            z=inputs(6),
            y=explicit("floating", 5, X="unity", z=weights(5, 6), y=weights(5, 5)),
        ),
        "xor": example("xor"),
    }


def classifier(hidden=60):
    table = np.loadtxt(NETLISTS / "data/digits.csv", delimiter=",", skiprows=1)[:200]
    patterns = np.c_[table[:, :64] / 16, 2 * np.eye(10)[table[:, 64].astype(int)] - 1]
    features = np.random.default_rng(0).normal(0, 0.3, (hidden, 64))
    layers = {"h": explicit("hidden", hidden, "tanh", x=features)}
    return stored(patterns, x=inputs(64), **layers, y=trained(10, "x", "h", "y", ridge=1))


def fresh_error(netlist, noise, repeats, seed=99):
    """Total error by plain Monte Carlo, for a netlist whose last layer is its output."""
    patterns = np.tile(netlist.patterns, (repeats, 1))
    given, wanted = np.hsplit(patterns, [netlist.circuit.layers[0].size])
    noisy = given + np.random.default_rng(seed).normal(0, noise, given.shape)
    return np.sqrt(np.mean((simulate(netlist, noisy).states[:, -wanted.shape[1] :] - wanted) ** 2))


def reloaded(netlist, folder):
    netlist.save(folder / "written.toml")
    return load(folder / "written.toml")
