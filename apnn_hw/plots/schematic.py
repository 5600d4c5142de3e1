"""A netlist's neurons, links and clamp switches. A large layer is drawn as one block."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch, FancyBboxPatch, Patch

from apnn_hw.circuit import Block, Circuit, Layer
from apnn_hw.plots.request import Request
from apnn_hw.plots.style import COLOURS, GREY, ON_FILL, as_text, ink, new_figure, styled

__all__ = ["draw_schematic"]

_MOST_NEURONS = 6
_MOST_WEIGHTS_SHOWN = 6
_PITCH = 3.4
_RADIUS = 0.3
_BLOCK_WIDTH, _BLOCK_HEIGHT = 1.2, 1.6
_INCHES = 0.62
_FILLS = {"input": "#cfe5f3", "hidden": "#ccece3", "floating": "#f9dfc9"}

Point = tuple[float, float]


@dataclass(frozen=True)
class _Node:
    """A neuron, or a whole layer."""

    centre: Point
    half_width: float
    patch: Patch


def _is_small(layer: Layer) -> bool:
    return layer.size <= _MOST_NEURONS


def _height(layer: Layer) -> float:
    return layer.size if _is_small(layer) else _BLOCK_HEIGHT + 0.4


@styled
def draw_schematic(request: Request) -> Figure:
    circuit = request.netlist.circuit
    # Hidden layers stand above the others, so that links from inputs to outputs pass below them.
    visible = max((_height(layer) for layer in circuit if layer.kind != "hidden"), default=0)
    middles = {k.name: (visible + _height(k)) / 2 * (k.kind == "hidden") for k in circuit}
    left, right = -2.2, _PITCH * (len(circuit.layers) - 1) + 2.6
    captions = 0.26 * max(len(_machine(layer)) for layer in circuit)
    bottom = -visible / 2 - 0.9 - captions
    top = max(middles[layer.name] + _height(layer) / 2 for layer in circuit) + 1.1 + captions
    inches = min(_INCHES, 30 / (right - left))
    figure = new_figure(max(inches * (right - left), 4.8), inches * (top - bottom) + 0.4)
    axes = figure.subplots()
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    axes.set_axis_off()
    nodes = {
        layer.name: _draw_layer(axes, layer, (_PITCH * column, middles[layer.name]))
        for column, layer in enumerate(circuit)
    }
    for layer in circuit:
        for block in filter(len, layer.blocks):
            _draw_links(axes, circuit, layer, block, nodes)
    handles = [
        Line2D([], [], color=ink(), linewidth=1, label="weighted link"),
        Line2D([], [], color=ink(), linewidth=1, linestyle="--", label="unity link"),
        Line2D([], [], color=COLOURS[0], marker="o", markersize=3, label="clamp switch"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, fontsize=8)
    # Text does not shrink with the circuit, which may have been given less room than it asked for.
    room_in = 1.25 * axes.get_position(original=True).width * axes.figure.bbox.width / figure.dpi
    scale = min(max(room_in / inches / (right - left), 0.65), 1)
    for text in axes.texts:
        text.set_fontsize(float(text.get_fontsize()) * scale)
    return figure


def _draw_layer(axes: Axes, layer: Layer, middle: Point) -> list[_Node]:
    x, y = middle
    look: dict[str, Any] = {"facecolor": _FILLS[layer.kind], "edgecolor": ink(), "zorder": 3}
    functions = [layer.computation(neuron).replace("identity", "") for neuron in range(layer.size)]
    nodes = []
    if _is_small(layer):
        for index, function in enumerate(functions):
            centre = (x, y + (layer.size - 1) / 2 - index)
            nodes.append(_Node(centre, _RADIUS, Circle(centre, _RADIUS, **look)))
            _write(axes, centre, str(index), color=ON_FILL)
            _write(axes, (x, centre[1] + _RADIUS + 0.15), function, size=7)
    else:
        corner = (x - _BLOCK_WIDTH / 2, y - _BLOCK_HEIGHT / 2)
        box = FancyBboxPatch(
            corner, _BLOCK_WIDTH, _BLOCK_HEIGHT, "round,pad=0,rounding_size=0.12", **look
        )
        nodes.append(_Node(middle, _BLOCK_WIDTH / 2, box))
        function = functions[0] if len(set(functions)) == 1 else "mixed"
        _write(axes, middle, f"{layer.size:,}\n{function or 'neurons'}", color=ON_FILL)
    for node in nodes:
        axes.add_patch(node.patch)
        if layer.kind != "hidden":
            _draw_switch(axes, node, closed=layer.kind == "input")
    kind = "analog " * layer.pe.is_analog + layer.kind
    side = 1 if layer.kind == "hidden" else -1
    caption = f"{as_text(layer.name[:24])}: {kind}\n{layer.state_format}"
    lines = [caption, *_machine(layer)]
    _write(axes, (x, y + side * (_height(layer) / 2 + 0.22 + 0.13 * len(lines))), "\n".join(lines))
    return nodes


def _machine(layer: Layer) -> list[str]:
    """A line for each way in which it is not a plain PE for each neuron."""
    kept, pes = layer.organization, layer.organization.pes or 0
    lines = {
        f"{pes:,} shared PE{'s' * (pes > 1)}": pes,
        "programmable": kept.is_programmable,
        "accumulates changes": kept.accumulates_changes,
        f"momentum {layer.momentum:.3g}": layer.momentum,
    }
    return [line for line, is_so in lines.items() if is_so]


def _write(axes: Axes, place: Point, text: str, size: int = 8, **style: Any) -> None:
    axes.text(*place, text, ha="center", va="center", fontsize=size, zorder=4, **style)


def _label_link(axes: Axes, place: Point, text: str, colour: Any) -> None:
    # With its axes switched off, a schematic stands on the figure's own colour.
    behind = {"facecolor": axes.figure.get_facecolor(), "edgecolor": "none", "pad": 0.8}
    _write(axes, place, text, 7, bbox=behind, color=colour)


def _draw_switch(axes: Axes, node: _Node, *, closed: bool) -> None:
    """An input's is closed, on its left. A floating neuron's is open until a stimulus closes it."""
    (x, y), side = node.centre, -1 if closed else 1
    lead = 0.3 if closed else 0.95
    edge, near, far, end = x + side * (
        node.half_width + lead * np.array([0, 1, 1, 1]) + [0, 0, 0.4, 0.7]
    )
    look: dict[str, Any] = {"color": COLOURS[0], "linewidth": 1.1}
    axes.plot([edge, near, np.nan, far, end], [y] * 5, **look)
    axes.plot([near, far], [y if closed else y + 0.22, y], **look)
    axes.plot([near, far], [y, y], "o", markersize=3, **look)


def _draw_links(
    axes: Axes, circuit: Circuit, layer: Layer, block: Block, nodes: dict[str, list[_Node]]
) -> None:
    source = circuit[block.source]
    starts, ends = nodes[source.name], nodes[layer.name]
    columns = round((ends[0].centre[0] - starts[0].centre[0]) / _PITCH)
    passed = circuit.layers[min(circuit.layer_of[[source.start, layer.start]]) + 1 :][
        : abs(columns) - 1
    ]
    blocked = any(
        (k.kind == "hidden") in (source.kind == "hidden", layer.kind == "hidden") for k in passed
    )
    bend = 0.25 if columns < 0 or (columns and blocked) else 0.0
    style = "--" if block.unity else "-"
    if not (_is_small(source) and _is_small(layer)):
        formats = layer.formats["weight_format"][source.name]
        label = f"{len(block):,} links\n{formats if isinstance(formats, str) else 'by neuron'}"
        pairs = [(start, end) for start in starts for end in ends]
        middles = [_arrow(axes, *pair, bend, style, 1.8 / len(pairs) ** 0.5) for pair in pairs]
        _label_link(axes, tuple(np.mean(middles, axis=0)), label, ink())
        return
    weighted = sum(len(b) for k in circuit for b in k.blocks if not b.unity)
    for receiver, sender, weight in zip(block.receivers, block.sources, block.weights, strict=True):
        if not columns and receiver != sender:
            # Links within a layer bow to one side, whichever way they run: the left, if it is free.
            bow = -0.8 if layer.start == 0 else 0.75 / abs(sender - receiver) ** 0.6
            bend = np.sign(sender - receiver) * bow
        middle = _arrow(axes, starts[sender], ends[receiver], bend, style, 0.7)
        if not block.unity and weighted <= _MOST_WEIGHTS_SHOWN:
            _label_link(axes, middle, f"{weight:.3g}".replace("-", "−"), GREY)


def _arrow(axes: Axes, start: _Node, end: _Node, bend: float, style: str, width: float) -> Point:
    """Gives the place for its label."""
    look: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 6 + 4 * width, "color": ink()}
    look |= {"linestyle": style, "linewidth": width, "shrinkA": 0, "shrinkB": 0}
    first, last = np.array(start.centre), np.array(end.centre)
    if start is end:
        reach = start.half_width
        top = _RADIUS * 0.95 if isinstance(start.patch, Circle) else _BLOCK_HEIGHT / 2
        out, back = first + np.array([[reach * 0.95, top * 0.35], [reach * 0.2, top]])
        loop = FancyArrowPatch(tuple(out), tuple(back), connectionstyle="arc3,rad=1.7", **look)
        axes.add_patch(loop)
        return first[0] + reach * 2 + 0.35, first[1] + top + reach * 0.7
    look |= {"patchA": start.patch, "patchB": end.patch, "connectionstyle": f"arc3,rad={bend}"}
    axes.add_patch(FancyArrowPatch(start.centre, end.centre, **look))
    step = last - first
    return tuple((first + last) / 2 + bend / 2 * np.array([step[1], -step[0]]))
