"""No module of a package imports, however indirectly or late, one that imports it."""

import ast
from graphlib import TopologicalSorter

import pytest

from ci.packages import all_packages


def imported_by(path, name, modules):
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            source = ".".join(filter(None, (above, node.module)))
            for alias in node.names:
                yield f"{source}.{alias.name}" if f"{source}.{alias.name}" in modules else source


@pytest.mark.parametrize("package", ["accel-testkit", "acl-sim", "npu-graph-tests"])
def test_there_is_no_import_cycle(package):
    source = all_packages()[package].folder / "src"
    modules = {
        ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__"): path
        for path in source.rglob("*.py")
    }
    graph = {name: set(imported_by(path, name, modules)) - {name} for name, path in modules.items()}
    assert set(TopologicalSorter(graph).static_order()) >= set(modules)
