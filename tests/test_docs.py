"""The manual's examples run, in order, in a folder that has a copy of `netlists/`.

The tutorial's folder is empty, as it is for someone who has only installed the package.

- A `console` block has `$ commands`, each followed by what it prints, in which `...` stands for
  anything. A command with nothing below it need only succeed.
- A `pycon` block is a doctest, and a `python` block is run. A page's blocks share their names.
- A block that starts with a comment `# name.ext` is saved as that file first.
- `python -m experiments.NAME` is run with `--quick`, and its output is not compared.
"""

import doctest
import errno
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import typer

import apnn_hw
from apnn_hw.cli import app
from apnn_hw.netlist.document import LAYER_DEFAULTS, LINK_DEFAULTS
from apnn_hw.netlist.keys.analog import AnalogSpec
from apnn_hw.netlist.keys.schema import NetlistSpec
from apnn_hw.plots.kinds import KINDS
from tests.conftest import NETLISTS, PROGRAMS, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def page_id(page):
    return "-".join(page.relative_to(ROOT).parts[-2:]).removeprefix("docs-")


def run_command(line, shown, cli, folder):
    words = shlex.split(line, comments=True)
    if words[0] == "apnn-hw":
        failing = shown.startswith("apnn-hw: ")
        printed = cli(*words[1:], status=(1, 2) if failing else 0, parse=False)
    elif words[:2] == ["python", "-m"]:
        quick = [sys.executable, *words[1:], "--quick", "--out", str(folder)]
        ended = subprocess.run(quick, cwd=ROOT, capture_output=True, text=True)
        if missing := re.search(r"FileNotFoundError: .*'(\w+)'$", ended.stderr):
            raise FileNotFoundError(errno.ENOENT, "not installed", missing[1])
        assert ended.returncode == 0, ended.stderr
        return
    else:
        for program in set(PROGRAMS) & set(words):
            if not shutil.which(program):
                raise FileNotFoundError(errno.ENOENT, "not installed", program)
        printed = subprocess.run(
            line, shell=True, check=True, capture_output=True, text=True
        ).stdout
    assert not shown or doctest.OutputChecker().check_output(shown, printed, FLAGS), printed


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_examples_do_what_the_page_says(page, cli, tmp_path):
    if page.name != "tutorial.md":
        shutil.copytree(NETLISTS, tmp_path / "netlists")
    names = {}
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if saved := re.match(r"# ([\w-]+\.\w+)\n", text):
            (tmp_path / saved[1]).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(text, names)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(text, names, page.name, None, 0)
            assert not doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed
            names = test.globs
        elif language == "console":
            for example in re.split(r"^\$ ", text.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
                line, _, shown = example.partition("\n")
                run_command(line, shown, cli, tmp_path)


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", target.read_text("utf-8")), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=page_id)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not leads_somewhere(page, link)] == []


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/results/*.md")), ids=page_id)
def test_an_experiment_writes_each_table_of_results(page):
    text = page.read_text(encoding="utf-8")
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("experiments/*.py"))
    names = re.findall(r"^<!-- (\S+) -->\n\|", text, re.MULTILINE)
    assert len(names) == text.count("\n| --- ") == text.count("<!--")
    assert [name for name in names if f'"{name}"' not in source] == []


def test_the_references_name_every_key_command_and_function():
    def missing(names, page):
        text = (ROOT / "docs/reference" / page).read_text(encoding="utf-8")
        return [name for name in names if not re.search(rf"[`.]{re.escape(name)}\b", text)]

    commands = typer.main.get_command(app).commands
    assert missing([*LAYER_DEFAULTS, *LINK_DEFAULTS, *NetlistSpec.model_fields], "netlist.md") == []
    assert missing(AnalogSpec.model_fields, "analog.md") == []
    assert missing([*commands, *KINDS], "commands.md") == []
    assert missing(apnn_hw.__all__, "api.md") == []
