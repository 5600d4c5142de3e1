"""The time that a sweep of 1,000 points may take, from the command line."""

import csv
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from experiments.benchmark.harness import require
from experiments.common import NETLISTS

VARY = [
    "defaults.state_format=s5..s24",
    "defaults.weight_format=s5..s14",
    "defaults.rounding=half_even,half_up,half_away,floor,zero",
]


def thousand_points():
    """The time includes starting Python and the workers."""
    with TemporaryDirectory() as folder:
        out = Path(folder) / "table.csv"
        line = [sys.executable, "-m", "apnn_hw", "sweep", NETLISTS / "digits.toml", "--out", out]
        subprocess.run([*line, "--vary=seed=0,1"], check=True, capture_output=True)
        start = time.perf_counter()
        subprocess.run(
            [*line, *(f"--vary={axis}" for axis in VARY)], check=True, capture_output=True
        )
        seconds = time.perf_counter() - start
        with out.open(newline="", encoding="utf-8") as file:
            simulated = sum(row["outcome"] != "refused" for row in csv.DictReader(file))
    require(simulated == 1000, f"{simulated} points were simulated, not 1,000")
    yield "`sweep`: 1,000 points on digits", seconds, 10


BUDGETS = [thousand_points]
