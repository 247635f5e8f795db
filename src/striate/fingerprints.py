"""Digests of code: of a module, and of all of striate that it imports. Comments and docstrings do not count."""

import ast
from collections.abc import Collection
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from striate.memo import remembered
from striate.storage import digest

PACKAGE = Path(__file__).parent


@cache
def read_code(source: str, package: str = "") -> tuple[str, list[str]]:
    """A digest of what the source does, and every dotted name that it imports, at the top or in a function."""
    tree, imports = ast.parse(source), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            imports += [f"{module}.{alias.name}" for alias in node.names]
        elif isinstance(body := getattr(node, "body", None), list):
            body[:] = [line for line in body if not (isinstance(line, ast.Expr) and type(line.value) is ast.Constant)]
    return digest(ast.unparse(tree)), imports


@cache
def modules() -> dict[str, tuple[str, list[str]]]:
    """`read_code` of each module of the package."""
    sources = {
        ".".join(("striate", *path.relative_to(PACKAGE).with_suffix("").parts)): path.read_text(encoding="utf-8")
        for path in PACKAGE.rglob("[!.]*.py")
    }

    def read() -> dict:
        return {
            name.removesuffix(".__init__"): read_code(text, name.rpartition(".")[0]) for name, text in sources.items()
        }

    return remembered(digest(sources), [], read)


def forget() -> None:
    """Read the package again when next asked."""
    modules.cache_clear()
    fingerprint.cache_clear()


def imported_by(*names: str) -> set[str]:
    """These modules, their packages, and every module of striate that they import in turn."""
    found, pending = set(), list(names)
    while pending:
        name = pending.pop()
        if name in found or not name.startswith("striate"):
            continue
        pending.append(name.rpartition(".")[0])
        if name in modules():
            found.add(name)
            if name != "striate":  # which imports its public names only when they are asked for
                pending += modules()[name][1]
    return found


@cache
def fingerprint(*names: str, without: Collection[str] = ()) -> str:
    return digest({name: modules()[name][0] for name in imported_by(*names) if name not in without})
