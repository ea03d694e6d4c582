"""Run the manual's examples among its sample files, and compare the outputs that it shows.

A `text` block straight after an example is all that the example prints.
"""

import re
import runpy
import shlex
import shutil
import warnings
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path

import pytest
from click.testing import CliRunner

import daskcluster as dc
from daskcluster.cli import commands

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"```(\w+)\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.S)
FRACTION = re.compile(r"\d+\.\d+")
REFUSAL = "daskcluster: "


def examples(page):
    return [
        (kind, code, shown)
        for kind, code, shown in BLOCK.findall(page.read_text(encoding="utf-8"))
        if kind == "python" or code.startswith("daskcluster")
    ]


def run_python(code, namespace):
    with redirect_stdout(StringIO()) as printed:
        exec(code, namespace)
    return printed.getvalue()


def run_commands(code):
    printed = ""
    for line in code.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "daskcluster"
        with warnings.catch_warnings(action="default", category=dc.InputWarning):  # as in a shell
            done = CliRunner().invoke(commands, arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        printed += done.stdout
    return printed


def output_of(kind, code, shown, namespace):
    if kind == "python":
        return run_python(code, namespace)
    if not shown.startswith(REFUSAL):
        return run_commands(code)
    with pytest.raises(dc.InputError) as refusal:
        run_commands(code)
    return f"{REFUSAL}{refusal.value}"


def assert_same_output(printed, shown):
    """The last digits of a fraction may differ between processors."""
    assert FRACTION.sub("#", printed).split() == FRACTION.sub("#", shown).split(), printed
    found, expected = (list(map(float, FRACTION.findall(text))) for text in (printed, shown))
    assert found == pytest.approx(expected, rel=1e-4), printed


@pytest.fixture(scope="module")
def sample_files(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("sample_files")):
        runpy.run_path(str(ROOT / "examples/sample_files.py"))
    return folder


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_examples_print_what_is_shown(page, sample_files, here, monkeypatch):
    shutil.copytree(sample_files, here, dirs_exist_ok=True)
    monkeypatch.setenv("COLUMNS", "100")  # pandas fits its tables to the terminal
    namespace = {}
    for kind, code, shown in examples(page):
        printed = output_of(kind, code, shown, namespace)
        if shown or kind == "python":
            assert_same_output(printed, shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_output_follows_its_example(page):
    n_checked = sum(bool(shown) for *_, shown in examples(page))
    assert page.read_text(encoding="utf-8").count("```text") == n_checked


def test_the_first_page_says_what_each_sample_file_holds(sample_files):
    page = (ROOT / "docs/first-steps.md").read_text(encoding="utf-8")
    assert [file.name for file in sample_files.iterdir() if f"| `{file.name}`" not in page] == []


def test_the_reference_names_everything():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    for name in [*dc.__all__, *commands.commands]:
        assert f"`{name}" in reference


@pytest.mark.parametrize("page", [*PAGES, ROOT / "deploy/README.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]
