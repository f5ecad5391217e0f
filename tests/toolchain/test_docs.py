"""The manual and help() describe the code as it is."""

import ast
import inspect
import re
from importlib import import_module

import pytest

import gridwarp
from tests.support.project import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*.md")]
# compat.simpleitk needs that library, and its function takes any of three lists of arguments.
MODULES = [gridwarp, gridwarp.nn, import_module("gridwarp.compat.scipy")]
MODULES += [getattr(gridwarp.compat, name) for name in gridwarp.compat.__all__]
PUBLIC = {
    f"{module.__name__}.{name}": value
    for module in MODULES
    for name in module.__all__
    if callable(value := getattr(module, name))
}


@pytest.mark.parametrize("name", PUBLIC)
def test_help_describes_every_argument(name):
    summary, _, entries = inspect.cleandoc(PUBLIC[name].__doc__).partition("\nArgs:\n")
    heads = re.findall(r"^    (\w+(?:,\s+\w+)*):", entries.partition("\n\n")[0], re.M)
    assert summary
    assert sorted(re.findall(r"\w+", " ".join(heads))) == sorted(
        inspect.signature(PUBLIC[name]).parameters
    )


def test_the_reference_has_the_signatures_of_the_code():
    text = (ROOT / "docs/reference.md").read_text()
    shown = {}
    for block in re.findall(r"```python\n(.*?)```", text, re.S):
        for name, parameters in re.findall(r"^(\w+)\((.*?)\)$", block, re.M | re.S):
            shown[name] = ast.unparse(ast.parse(f"lambda {parameters}: 0".replace("\n", "")))
    expected = {}
    for name in gridwarp.__all__:
        if callable(function := getattr(gridwarp, name)):
            bare = [
                p.replace(annotation=p.empty)
                for p in inspect.signature(function).parameters.values()
            ]
            expected[name] = ast.unparse(
                ast.parse(f"lambda {str(inspect.Signature(bare))[1:-1]}: 0")
            )
    assert shown == expected


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)
