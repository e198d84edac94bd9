import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for package in ("pairs", "discnn", "eval")
    for file in (ROOT / package).rglob("*.py")
}


def needs(module):
    """What runs when the module is imported, apart from the packages that it lies in."""
    named = set()
    for node in ast.parse(FILES[module].read_text(encoding="utf-8")).body:
        if isinstance(node, ast.ImportFrom):
            named |= {f"{node.module}.{alias.name}" for alias in node.names}
    return {
        other
        for other in FILES
        if any(f"{name}.".startswith(f"{other}.") for name in named) and not f"{module}.".startswith(f"{other}.")
    }


def test_imports_have_no_cycle_so_any_module_can_come_first():
    order = list(TopologicalSorter({module: needs(module) for module in FILES}).static_order())
    assert order.index("pairs.decoding") < order.index("pairs.readers")
