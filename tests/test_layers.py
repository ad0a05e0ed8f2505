import ast
import graphlib
import subprocess
import sys
from collections import Counter, defaultdict

import pytest

from tests.running import ROOT

PACKAGES = ("model", "training", "howsure")
SOURCES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts): file
    for name in PACKAGES
    for file in (ROOT / name).rglob("*.py")
}


def imports(module):
    """Those inside functions too."""
    for node in ast.walk(ast.parse(SOURCES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{name.name}" for name in node.names))


@pytest.mark.parametrize(
    ("layer", "forbidden"),
    [
        ("model", {"training", "howsure", "gradio", "jinja2", "scipy", "sklearn"}),
        ("training", {"howsure", "gradio", "jinja2"}),
        ("howsure.web", {"training"}),
    ],
)
def test_imports_run_one_way(layer, forbidden):
    assert {name.split(".")[0] for m in SOURCES if m.startswith(layer) for name in imports(m)} & forbidden == set()


@pytest.mark.parametrize("depth", [2, 3, 4])
def test_there_is_no_import_circle_among_files_or_folders(depth):
    def cut(module):
        return ".".join(module.split(".")[:depth])

    graph = defaultdict(set)
    for module in SOURCES:
        graph[cut(module)] |= {cut(name) for name in imports(module) if name in SOURCES} - {cut(module)}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)


@pytest.mark.parametrize(
    ("modules", "unloaded"),
    [("howsure.cli, howsure.web.server", ["training", "timm", "scipy"]), ("howsure, howsure.cli", ["torch"])],
)
def test_only_what_is_needed_is_loaded(modules, unloaded):
    code = f"import sys, {modules}; print([name for name in {unloaded} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_folders_listing_stays_short():
    assert max(Counter(file.parent for file in SOURCES.values() if file.stem != "__init__").values()) <= 13
