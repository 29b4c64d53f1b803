"""Imports go one way."""

import ast
from graphlib import TopologicalSorter

import pytest

from tests.support import ROOT

# Each may import from those before it.
LAYERS = """_kernels errors values option_values options commands keywords public gates significance
system reading cluster heads vectors model
evaluation scoring training display api textbook sklearn cli feature lr __main__""".split()  # noqa: SIM905
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("streamlr/**/*.py")
}


def imported_by(source, package):
    """The modules of this project that the source imports, in any spelling, lazily or not."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            origin = ".".join([*parents, *filter(None, [node.module])])
            names |= {
                f"{origin}.{alias.name}" if f"{origin}.{alias.name}" in MODULES else origin for alias in node.names
            }
    return names & MODULES.keys()


IMPORTS = {
    name: imported_by(path.read_text(), ".".join(path.parent.relative_to(ROOT).parts)) - {"streamlr"}
    for name, path in MODULES.items()
    if name != "streamlr"  # which has the version, and only lazy names besides
}


@pytest.mark.parametrize(
    "line",
    [
        "import streamlr.cli.app",
        "lazy import streamlr.cli.app as app",
        "from streamlr.cli import app",
        "from streamlr.cli.app import app",
        "from ..cli import app",
        "def late():\n    from ..cli.app import app",
    ],
)
def test_every_spelling_of_an_import_is_seen(line):
    assert imported_by(line, "streamlr.model") == {"streamlr.cli.app"}


def test_a_layer_imports_only_from_those_below_it():
    def rank(module):
        return LAYERS.index(module.split(".")[1])

    assert [(name, other) for name, others in IMPORTS.items() for other in others if rank(other) > rank(name)] == []


def test_there_is_no_cycle():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(IMPORTS)
