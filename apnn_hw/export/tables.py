"""A result's trace and final states as tables."""

import csv
import io
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from apnn_hw.engines import Result
from apnn_hw.engines.batches import batches
from apnn_hw.files import replacing, write_csv
from apnn_hw.files.writing import csv_text, require_suffix
from apnn_hw.progress import Progress, shows_progress

__all__ = ["trace_cell", "write_states", "write_trace"]


@shows_progress
def write_trace(
    result: Result,
    path: str | PathLike[str],
    neurons: str | list[str] | None = None,
    *,
    progress: Progress = None,
) -> None:
    """Stream every change of the chosen neurons to a `.csv` or a `.vcd` file."""
    path = Path(path)
    if require_suffix(path, "trace") == ".vcd":
        from apnn_hw.export.vcd import write_vcd

        write_vcd(result, path, neurons)
        return
    names = np.array([trace_cell(name) for name in result.circuit.names], object)
    pieces = result.stream(neurons)
    with replacing(path) as file:
        file.write("run,time_ps,neuron,value\n")
        for piece in pieces:
            # Fixed-point values repeat, and printing a float is the slowest step.
            values, which = np.unique(piece.value, return_inverse=True)
            texts = np.array(list(map(repr, values.tolist())), object)[which]
            columns = (piece.run, piece.time_ps, names[piece.neuron], texts)
            rows = zip(*(column.tolist() for column in columns), strict=True)
            file.write("".join([f"{run},{ps},{name},{value}\n" for run, ps, name, value in rows]))


def trace_cell(text: str) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow([csv_text(text)])
    return line.getvalue()


@shows_progress
def write_states(result: Result, path: str | PathLike[str], *, progress: Progress = None) -> None:
    """Write each run's final values: a `.csv` with its outcome, or a bare `.npy` array."""
    path = Path(path)
    if require_suffix(path, "states") == ".npy":
        with replacing(path, "wb") as file:
            np.save(file, result.states)
    else:
        header = ["run", "outcome", "underdetermined", "rms_error", *result.circuit.names]
        write_csv(path, header, (row for batch in batches(result) for row in _final_rows(batch)))


def _final_rows(result: Result) -> Iterator[list[object]]:
    marks = (result.stimuli.numbers, result.outcome, result.underdetermined, result.rms_error)
    rows = zip(*(column.tolist() for column in marks), result.states, strict=True)
    return ([*row[:-1], *row[-1].tolist()] for row in rows)
