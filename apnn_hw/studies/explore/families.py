"""The ways to wire one network: its architecture and its hidden neurons."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from apnn_hw.arrays import Floats
from apnn_hw.authoring.hidden import hidden_layer
from apnn_hw.circuit import Circuit, Layer
from apnn_hw.hardware.schedule import depths
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.factoring import coefficient_neurons, factored
from apnn_hw.netlist.rewiring import rewired
from apnn_hw.studies.explore.kept import Kept
from apnn_hw.studies.explore.rows import DesignKeys

__all__ = [
    "ASSUMED_DEVICES",
    "Family",
    "architectures",
    "devices_of",
    "has_loop",
    "hidden_variants",
    "plain",
    "wired",
]

ASSUMED_DEVICES = {"mismatch": 0.01}

_RELAXATIONS = (1.5, "optimal")
_HIDDEN_SHARES = (1 / 8, 1 / 4, 1 / 2, 1, 2)
_QUICK_SHARES = (1 / 4,)


@dataclass(frozen=True)
class Family:
    architecture: str
    """`iterated`, `factored`, `one-step` or `folded`."""
    pruned: bool = False
    relaxation: float | str = 1
    hidden: tuple[str, int] | None = None
    """The kind and count of hidden neurons that take the place of the netlist's own."""
    analog: bool = False
    momentum: bool = False
    by_digits: bool = False
    """Whether its weights are chosen by their signed digits, together with its words."""

    @property
    def columns(self) -> DesignKeys:
        """What the tables can say of a design that was never built."""
        return DesignKeys(
            architecture=self.architecture,
            hidden_neurons="{1} {0}".format(*self.hidden) if self.hidden else None,
            relaxation="optimal" if self.momentum else self.relaxation,
            pe="analog" if self.analog else "digital",
        )


def plain(kept: Kept, *, learns: bool) -> Netlist:
    """The dense, iterated network in float, on one clock, with the netlist's own delays.

    One that `learns` keeps the form in which it is trained, folded or not.
    """
    netlist = kept.source
    edit = netlist.edit().clear(lambda key: key.is_searched)
    for name, spec in netlist.spec.layers.items():
        if spec.projection_sources and name not in spec.links and not (learns or kept.wiring):
            edit.link(name, name, weights="projection")
        for key in ("relaxation", "momentum"):
            if kept.holds(name, key):
                edit.set(name, **{key: netlist.edit().written(name, key)})
    # Automatic times would price every network that is only a step on the way to a design.
    edit.set(netlist.spec.layers, operation_time=None, latency=None)
    clocked = [name for name, spec in edit.done().spec.layers.items() if spec.fires_on != "change"]
    return edit.set(clocked, period="auto").done()


def has_loop(circuit: Circuit) -> bool:
    return depths(circuit, circuit.visible) is None


def devices_of(netlist: Netlist) -> dict[str, dict[str, Any]]:
    """The `analog` table of each layer that has one."""
    edit, layers = netlist.edit(), netlist.spec.layers
    return {name: edit.written(name, "analog") for name in layers if layers[name].analog}


def architectures(network: Netlist, kept: Kept, *, quick: bool, learns: bool) -> list[Family]:
    """The digital families besides the folded and pruned one."""
    families, loops = [Family("iterated")], has_loop(network.circuit)
    if kept.wiring:
        return families
    is_factored = coefficient_neurons(network).any()
    if loops and not learns and not is_factored:
        families.append(Family("iterated", pruned=True))
    if not (network.trained and loops):
        return families
    families.append(Family("iterated", momentum=True))
    families += [Family("iterated", relaxation=theta) for theta in _RELAXATIONS if not quick]
    if not is_factored:
        families += [Family("factored"), Family("factored", momentum=True)][quick:]
        if network.circuit.mask("input").any():
            families.append(Family("folded" if learns else "one-step"))
    moved = {
        "momentum": lambda k: k.momentum,
        "relaxation": lambda k: k.momentum or k.relaxation != 1,
    }
    return [k for k in families if not any(moved[key](k) for key in kept.names & moved.keys())]


def hidden_variants(network: Netlist, quick: bool) -> list[Family]:
    """Other hidden neurons need a library to train on again, and inputs to be functions of."""
    circuit, specs = network.circuit, network.spec.layers.values()
    trained = all(
        link.is_("projection") for k in specs if k.kind == "floating" for link in k.links.values()
    )
    hidden, inputs = circuit.mask("hidden"), circuit.mask("input")
    fixed = len(network.library.basis) or not circuit.feed_forward[hidden].all()
    if fixed or not (trained and network.trained and inputs.any()):
        return []
    size, shares = int(hidden.sum() or inputs.sum()), _QUICK_SHARES if quick else _HIDDEN_SHARES
    varying = np.count_nonzero(
        np.ptp(network.library.ideal[:, _widest_input(circuit).span], axis=0)
    )
    most = dict.fromkeys(("tanh", "sign"), math.inf)
    most |= dict.fromkeys(("product", "and"), math.comb(varying, 2))
    counts = ((kind, min(math.ceil(share * size), most[kind])) for kind in most for share in shares)
    layers = [(kind, int(count)) for kind, count in dict.fromkeys(counts) if count]
    layers += [("none", 0)] * bool(hidden.any())
    return [Family("folded", pruned=True, hidden=layer) for layer in layers]


def wired(network: Netlist, family: Family, clamps: Floats | None = None) -> Netlist:
    """The plain network with a family's hidden neurons and loop. It is not yet folded or pruned.

    An optimal θ and β are those for the `clamps` of its input and floating neurons.
    """
    if family.hidden:
        network = _with_hidden(network, *family.hidden)
    trained = [name for group in network.trained for name in group.layers]
    if family.architecture == "factored":
        network = factored(network)
    if family.momentum or family.relaxation != 1:
        asked = {"momentum": "optimal"} if family.momentum else {"relaxation": family.relaxation}
        tuned = network if network.masks else network.set({"stimulus": clamps})
        circuit, edit = tuned.edit().set(trained, **asked).done().design.circuit, network.edit()
        for layer in (circuit[name] for name in trained):
            edit.set(layer.name, relaxation=layer.relaxation, momentum=layer.momentum or None)
        network = edit.done()
    if family.architecture != "one-step":
        return network
    # Each output is trained alone, so that its first sum has the sign of its steady state.
    network = network.edit().set(trained, training="separate").done()
    weights = network.circuit.weight_matrix().toarray()
    np.fill_diagonal(weights, 0.0)
    layers = [network.circuit[name] for name in trained]
    return rewired(network, weights, layers).done()


def _widest_input(circuit: Circuit) -> Layer:
    return max((layer for layer in circuit if layer.kind == "input"), key=lambda k: k.size)


def _with_hidden(network: Netlist, kind: str, count: int) -> Netlist:
    circuit, source = network.circuit, _widest_input(network.circuit)
    gone = [layer.name for layer in circuit if layer.kind == "hidden"]
    name, edit = gone[0] if gone else "h", network.edit().remove(gone)
    while not gone and name in network.spec.layers:
        name += "_"
    if count:
        inputs = network.library.ideal[:, source.span]
        table = hidden_layer(kind, count, inputs, network.spec.seed, source=source.name)
        edit.insert(name, table, after=source.name)
        for layer in circuit:
            if layer.kind == "floating":
                edit.link(layer.name, name, weights="projection")
    return edit.done()
