"""What a search found, as tables and netlists."""

import math
import os
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import count, pairwise
from pathlib import Path

from apnn_hw.errors import InputError, RequirementError
from apnn_hw.files import refuse_overwrite, together, write_csv
from apnn_hw.files.writing import remove
from apnn_hw.netlist import Netlist
from apnn_hw.reports import Columns, Report, Tabular, columns_of
from apnn_hw.studies.explore.circuits import Builder, Choice
from apnn_hw.studies.explore.descent import Trial
from apnn_hw.studies.explore.goal import OBJECTIVES, Goal
from apnn_hw.studies.explore.rows import Row
from apnn_hw.studies.precision.error_split import error_split
from apnn_hw.studies.synthesis.synthesis import Synthesis

__all__ = ["FILES", "REPORT", "Exploration", "ExplorationSummary", "require_folder", "row_of"]

REPORT = "report.html"
FILES = ("front.csv", "trials.csv", "baseline.toml", "best.toml", REPORT)


def require_folder(folder: Path) -> None:
    """Refuse, before a long search, a folder that its results could not be written in."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{nearest}: this is not a folder that can be written in; choose another")


def row_of(trial: Trial) -> Row:
    assessment = trial.assessment
    met = assessment.recalls and assessment.excess <= 1
    status = "met" if met else "missed" if assessment.simulated else "discarded"
    declared = {key: value for key, value in trial.figures.items() if hasattr(Row, key)}
    row = Row(**trial.design, status=status, **declared, reason=assessment.reason or None)
    row.update({key: value for key, value in trial.figures.items() if key not in declared})
    return row


class ExplorationSummary(Report):
    """What `apnn-hw explore --json` prints."""

    netlist: str
    minimize: str
    input_noise: float
    technology: str
    interface: str
    best: Row
    baseline: Row
    baseline_recalls: bool
    gain: float | None
    gains: dict[str, float | None]
    steps: dict[str, Row]
    rivals: dict[str, Row]
    front: list[Row]
    trials: dict[str, int]
    resumed: int
    synthesis: Synthesis | None
    broken_promise: str | None


@dataclass(frozen=True, eq=False, repr=False)
class Exploration(Tabular):
    """Rows have a design's keys, its `status`, its errors and its costs."""

    source: Netlist
    goal: Goal
    designs: list[Netlist]
    """The netlist of each row of the `front`."""
    baseline_netlist: Netlist
    builder: Builder
    choice: Choice
    """With the `builder`, what the best design was made of."""
    front: list[Row]
    """The best first, with figures from noise, masks and rows that the search never saw."""
    steps: dict[str, Row]
    """From the baseline to the best design, by the name of what each step changes."""
    baseline_recalls: bool
    """Whether any word lets the baseline meet the limits on error and accuracy."""
    rivals: dict[str, Row]
    trials: list[Row]
    has_new_masks: bool
    resumed: int = 0
    """How many trials an interrupted search had left."""
    synthesis: Synthesis | None = None
    """What the tools made of the best design, if they were asked."""

    def __repr__(self) -> str:
        return f"<Exploration of {self.source.name!r}, {len(self.front)} designs on the front>"

    def _columns(self) -> Columns:
        return columns_of(self.front)

    @property
    def best(self) -> Row:
        return self.front[0]

    @property
    def netlist(self) -> Netlist:
        """The best design."""
        return self.designs[0]

    @property
    def baseline(self) -> Row:
        """Dense, folded where it can be, in its smallest safe uniform word."""
        return self.steps["baseline"]

    @cached_property
    def error_budget(self) -> dict[str, float]:
        """The rms of each part of the best design's total error."""
        builder = self.builder
        built = builder.kept.restored(builder.arithmetic(self.choice))
        parts = dict(error_split(built, builder.workload, builder.network.netlist).errors)
        clean = parts.pop("total")
        if self.best.max_steps and not built.spec.max_steps:
            stopped = builder.workload.run(built.set({"max_steps": self.best.max_steps}))
            at_rest, clean = clean, max(builder.workload.rms_error(stopped.states), clean)
            parts["stopping early"] = math.sqrt(clean**2 - at_rest**2)
        noise = math.sqrt(max(self.best["total_error"] ** 2 - clean**2, 0))
        return {"pruning and fit": parts.pop("pruning"), **parts, "input noise": noise}

    def gain(self, before: Row, after: Row) -> float | None:
        """The factor by which the minimized cost falls; None where one is not known."""
        key = OBJECTIVES[self.goal.minimize]
        return before[key] / after[key] if before.get(key) and after.get(key) else None

    @property
    def gains(self) -> dict[str, float | None]:
        """Each step's factor. They multiply to the gain over the baseline."""
        steps = pairwise(self.steps.items())
        return {name: self.gain(before, after) for (_, before), (name, after) in steps}

    def export_options(self, row: Row) -> dict[str, str | int]:
        """The options of `export_verilog` that give the hardware which a row has priced."""
        pairs = (flag.split() for flag in row["export"].split("--")[1:])
        return {key: int(value) if value.isdigit() else value for key, value in pairs}

    @property
    def broken_promise(self) -> str | None:
        """What the untouched rows or the real gates show that the best design fails in, if any."""
        goal, best = self.goal, self.best
        if best.accuracy_interval and best.accuracy_interval[1] < (goal.min_accuracy or 0):
            return f"on rows that the search never saw, the accuracy is only {best.accuracy:.1%}"
        if self.synthesis is None or self.synthesis.technology != goal.technology.name:
            return None
        found = self.synthesis.found
        for key in (key for key, most in goal.budgets.items() if found.get(key, 0) > most):
            return f"in real gates, {key} is {found[key]:,.0f}, and not {best[key]:,.0f}"
        if (goal.clock_ps or goal.part) and found.get("critical_path_ps", math.inf) > best[
            "clock_ps"
        ]:
            return f"in real gates it does not meet its clock of {1e6 / best['clock_ps']:.4g} MHz"
        return None

    def require_promises(self) -> None:
        if self.broken_promise:
            raise RequirementError(self.broken_promise)

    def summary(self) -> ExplorationSummary:
        return ExplorationSummary(
            netlist=self.source.name,
            minimize=self.goal.minimize,
            input_noise=self.goal.input_noise,
            technology=self.goal.technology.name,
            interface=self.goal.interface,
            best=self.best,
            baseline=self.baseline,
            baseline_recalls=self.baseline_recalls,
            gain=self.gain(self.baseline, self.best),
            gains=self.gains,
            steps=self.steps,
            rivals=self.rivals,
            front=self.front,
            trials=Counter(row.status for row in self.trials),
            resumed=self.resumed,
            synthesis=self.synthesis,
            broken_promise=self.broken_promise,
        )

    @together()
    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `front.csv`, `trials.csv`, `baseline.toml`, `best.toml` and the folder `front`."""
        front, trials, baseline, best = (Path(folder) / name for name in FILES[:4])
        files = (f"front/design-{number}.toml" for number in count())
        named = [row | {"file": file} for row, file in zip(self.front, files, strict=False)]
        paths = [Path(folder) / row["file"] for row in named]
        refuse_overwrite([front, trials, baseline, best, *paths], self.source.files)
        names = [name for name in self.best if name not in ("status", "reason")]
        _write_rows(front, [*names, "file"], named)
        _write_rows(trials, [*names, "status", "reason"], list(self.trials))
        self.baseline_netlist.save(baseline, {"": "The baseline that `explore` compared with."})
        found = f"The least {self.goal.minimize} that `explore` found for {self.goal}."
        self.netlist.save(best, {"": f"{found}\n{self._priced_as(self.best)}"})
        for netlist, row, path in zip(self.designs, self.front, paths, strict=True):
            netlist.save(path, {"": f"A design on the front of `explore`.\n{self._priced_as(row)}"})
        while (stale := Path(folder, f"front/design-{len(paths)}.toml")).is_file():
            paths.append(stale)
            if stale.resolve() not in (path.resolve() for path in self.source.files):
                remove(stale)

    def _priced_as(self, row: Row) -> str:
        return f"Its costs are those of `export verilog {row.export}`."


def _write_rows(path: Path, header: list[str], rows: list[dict[str, object]]) -> None:
    """An interval takes two columns."""
    ends = {"_low": 0, "_high": 1}
    columns = [
        (name.removesuffix("_interval") + end, name, place)
        for name in header
        for end, place in (ends.items() if name.endswith("_interval") else [("", None)])
    ]

    def cell(value: object, place: int | None) -> object:
        return value[place] if isinstance(value, (tuple, list)) and place is not None else value

    cells = ([cell(row.get(name), place) for _, name, place in columns] for row in rows)
    write_csv(path, [label for label, _, _ in columns], cells)
