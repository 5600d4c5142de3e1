"""The package works from a wheel, away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import nbclient
import nbformat
import pytest
from hatchling.builders.wheel import WheelBuilder

import apnn_hw
from tests.conftest import NETLISTS, ROOT


def test_the_demo_is_the_digits_workload_on_skewed_clocks(cli, tmp_path):
    summary = cli("demo", "--json")
    timing = ["defaults.skew=5ns", "defaults.latency=auto"]
    expected = apnn_hw.simulate(apnn_hw.load(NETLISTS / "digits.toml", timing))
    assert [run["state"]["y"] for run in summary["runs"]] == expected.state["y"].tolist()
    assert (summary["outcome"], summary["rms_error"] < 1e-3) == ("settled", True)
    assert summary["notes"] == []
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def site(tmp_path, monkeypatch):
    """An unpacked wheel, from which new processes import the package."""
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(site))
    return site


def test_the_example_notebook_runs_from_a_wheel_and_shows_each_result_once(site, tmp_path):
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell("print(apnn_hw.__file__)"))
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [kind for output in outputs for kind in output.get("data", ())]
    assert (shown.count("image/png"), shown.count("text/html")) == (2, 3)
    assert outputs[-1]["text"].startswith(str(site))


def test_a_wheel_has_every_file_and_runs_the_demo(site, tmp_path):
    def files(root):
        paths = (path for path in (root / "apnn_hw").rglob("*") if path.is_file())
        return {path.relative_to(root) for path in paths if "__pycache__" not in path.parts}

    assert files(site) == files(ROOT)
    program = "import apnn_hw; print(apnn_hw.__file__, apnn_hw.demo().outcome[0])"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert printed.decode().split() == [str(site / "apnn_hw/__init__.py"), "settled"]


def test_a_local_git_url_installs_the_command(tmp_path):
    """The repository is a copy, so that work which is not yet committed is tested too."""
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "apnn_hw", source / "apnn_hw")
    for name in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / name, source)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in ["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]:
        subprocess.run([*git, *step], cwd=source, check=True)
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile"]
    install = [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site]
    subprocess.run([*install, f"git+{source.as_uri()}"], check=True)
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([site / "bin/apnn-hw", "demo"], cwd=tmp_path, env=environment, check=True)
    assert (site / "apnn_hw/__init__.pyi").exists() and (tmp_path / "demo.png").exists()
