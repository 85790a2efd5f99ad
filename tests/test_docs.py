"""The manual: its examples run, its links resolve, and its reference is complete."""

import re
import shlex
from pathlib import Path

import pytest
from matplotlib import pyplot

import bnsim
from bnsim.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_in_order(page, run_cli):
    text, namespace = page.read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            status, _, stderr = run_cli(*arguments)
            assert (program, status) == ("bnsim", 0), stderr
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_every_public_name():
    code_spans = set(re.findall(r"`([^`]+)`", (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")))
    public_names = {
        *bnsim.__all__,
        *(f"sparse.{name}" for name in bnsim.sparse.__all__),
        *(f"semiparametric.{name}" for name in bnsim.semiparametric.__all__),
        *(command.name for command in app.registered_commands),
    }
    assert public_names - code_spans == set()


def test_the_reference_cites_existing_source_files():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    paths = re.findall(r"`(?!tests/)(\w+/[\w/]*(?:\.py)?)`", text)
    assert paths
    assert [path for path in paths if not (ROOT / "bnsim" / path).exists()] == []
