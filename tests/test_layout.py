"""The rules of the source's layout that the import contracts in pyproject.toml cannot state."""

import ast
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import context_time_machine

PACKAGE = Path(context_time_machine.__file__).parent
SOURCES = [path.relative_to(PACKAGE) for path in sorted(PACKAGE.rglob("*.py"))]


def test_the_package_has_no_import_cycle():
    """Not even inside a function or for an annotation."""
    graph = grimp.build_graph("context_time_machine", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # A `CycleError` names the modules.
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_no_folder_has_more_than_20_files():
    sizes = Counter(str(path.parent) for path in SOURCES)
    assert len(sizes) > 20
    assert {folder: size for folder, size in sizes.items() if size > 20} == {}


def test_no_two_public_classes_share_a_name():
    places = defaultdict(list)
    for path in SOURCES:
        for node in ast.parse((PACKAGE / path).read_bytes()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                places[node.name].append(str(path))
    assert len(places) > 100
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
