"""The reports of `precision`, `quantize` and `prune`, as text."""

import math
from typing import TYPE_CHECKING, Any

from apnn_hw.cli.common import number, table

if TYPE_CHECKING:
    from apnn_hw.studies.precision.quantize import QuantizeReport
    from apnn_hw.studies.precision.search import PrecisionReport
    from apnn_hw.studies.pruning.prune import PruneReport

__all__ = ["precision_text", "prune_text", "quantize_text"]


def _error(value: float) -> float | str:
    return "unstable" if math.isinf(value) else value


def _map_text(found: dict[str, Any]) -> str:
    rows: list[list[Any]] = [["", *found["bits"]]]
    for bits, *row in zip(
        *(found[key] for key in ("bits", "safe", "passes", "stable")), strict=True
    ):
        marks = (
            "#" if safe else "o" if passes else "." if stable else "x"
            for safe, passes, stable in zip(*row, strict=True)
        )
        rows.append([bits, *marks])
    return (
        "weight bits down, state bits across\n"
        f"# safe   o island: passes, but is not safe   . fails   x unstable\n{table(rows)}"
    )


def precision_text(report: "PrecisionReport") -> str:
    from apnn_hw.studies.precision.search import WidthReport

    parts = []
    if isinstance(report, WidthReport):
        widths = [(f"{name}s", report[f"{name}_bits"]) for name in ("weight", "state", "table")]
        rows: list[list[Any]] = [[name, f"{bits} bits"] for name, bits in widths if bits]
        bits = report.accumulator_bits
        rows.append(["accumulators", f"{bits} bits" if bits else "exact"])
        if not math.isnan(report.accuracy):
            rows.append(["accuracy", report.accuracy])
        rows.append(["safe corners", ", ".join(f"{w} × {s}" for w, s in report.corners)])
        rows.append(["islands", len(report.islands)])
        parts += [
            f"{report.netlist}: smallest safe widths\n{table(rows)}",
            _map_text(report.pass_map),
        ]
    errors = [[cause, _error(error)] for cause, error in report.errors.items()]
    band = {name: number(lsb) for name, lsb in report.dead_band_lsb.items()}
    parts.append(f"rms recall error by cause\n{table(errors)}")
    if not math.isnan(report.dead_band_lsb.measured):
        parts[-1] += (
            f"\ndead band: {band['measured']} LSB measured; rounding to nearest predicts "
            f"{band['predicted']}, and at most {band['bound']}"
        )
    return "\n\n".join(parts)


def quantize_text(report: "QuantizeReport") -> str:
    both = (report.compensated, report.plain)
    rows: list[list[Any]] = [["", "compensated", "plain"]]
    for inputs in ("stored", "noisy", "unseen"):
        rows.append([f"rms error, {inputs}", *(_error(each[f"{inputs}_error"]) for each in both)])
    rows.append(["links", *(each.links for each in both)])
    if report.plain.area_um2 is not None:
        rows[0][2] = "plain, at the most bits"
        rows.append(["area (µm²)", *(each.area_um2 for each in both)])
    text = f"{report.netlist}: {report.bits}-bit weights\n{table(rows)}"
    if report.kept == "plain":
        text += "\nplain rounding does better on noisy inputs, so it is kept"
    elif report.loop_scale != 1:
        text += f"\nthe loop's weights are scaled by {report.loop_scale:.4g} to keep it stable"
    return text


def prune_text(report: "PruneReport") -> str:
    form = "folded" if report.folded else "not folded"
    masks = f", for {report.masks} clamp masks" * (report.masks > 1)
    rows: list[list[Any]] = [["", "before", "after"]]
    for key in ("links", "links_per_neuron", "largest_fan_in", "longest_wire", "sources_used"):
        label = key.replace("_", " ").replace("fan in", "fan-in")
        rows.append([label, report.before[key], report[key]])
    for key in ("recall_error", "noise_gain", "total_error"):
        rows.append([key.replace("_", " "), _error(report.before[key]), report[key]])
    if not math.isnan(report.fresh_masks_error):
        masks += ", tested on new ones"
        shares = (f"{each.failing_share:.2%}" for each in (report.before, report))
        rows.append(["runs past the limit", *shares])
    return (
        f"{report.netlist}: pruned by {report.method}, {form}, at input noise "
        f"{report.input_noise:g}{masks}\n{table(rows)}"
    )
