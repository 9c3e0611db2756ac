"""No module imports itself by way of others, not even inside a function or for an annotation."""

from graphlib import TopologicalSorter

import grimp


def test_the_package_has_no_import_cycle():
    graph = grimp.build_graph("context_time_machine", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # A `CycleError` names the modules.
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100
