"""The manual states every limit, and the job for each is refused one past it."""

from dataclasses import replace

import pytest

from apnn_hw import InputError, limits
from experiments.common import read_rows
from experiments.limits import JOBS

LIMITS = {name: each for name, each in vars(limits).items() if isinstance(each, limits.Limit)}


def test_the_table_has_each_limit_that_has_a_job():
    stated = {what: most for what, most, *_ in read_rows("limits")}
    assert stated == {LIMITS[name].what: f"{LIMITS[name].most:,}" for name in JOBS}
    assert LIMITS.keys() - JOBS.keys() == {"CALIBRATION_DESIGNS"}


@pytest.mark.parametrize("name", ["LAYERS", "DOMAINS_OR_BUSES", "TILES", "STAGES", "TRACE_ROWS"])
def test_a_job_runs_at_its_limit_and_is_refused_one_past_it(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(limits, name, replace(LIMITS[name], most=6))
    JOBS[name](6)
    with pytest.raises(InputError, match=f"7 {LIMITS[name].what} is past the limit of 6"):
        JOBS[name](7)
