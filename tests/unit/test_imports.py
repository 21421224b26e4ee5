"""Imports point one way: command line, training, tools, services, SDK. No service imports another."""

import ast

import pytest

from support.helpers import ROOT
from whowhere_services import NAMES

SERVICES = [f"whowhere_services.{name}" for name in NAMES]
# A package may import only from itself and from the rows before its own.
LAYERS = [
    ["whowhere"],
    ["whowhere_services.common", "whowhere_services.runtime"],
    SERVICES,
    ["whowhere_tools"],
    ["whowhere_training"],
    ["whowhere_cli"],
]


def imports_of(package):
    """Each file of a package, with each module or name that it imports."""
    (folder,) = ROOT.glob(f"[cs]*/{package.replace('.', '/')}")
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.name, prefix + alias.name) for alias in node.names)


def forbidden_imports(package, forbidden):
    imports = list(imports_of(package))
    assert imports
    return [each for each in imports if f"{each[1]}.".startswith(tuple(f"{name}." for name in forbidden))]


@pytest.mark.parametrize(("row", "package"), [(row, each) for row, own in enumerate(LAYERS) for each in own])
def test_a_package_imports_nothing_from_a_higher_layer(row, package):
    assert forbidden_imports(package, [each for higher in LAYERS[row + 1 :] for each in higher]) == []


@pytest.mark.parametrize("service", SERVICES)
def test_no_service_imports_another(service):
    assert forbidden_imports(service, set(SERVICES) - {service}) == []


def test_the_tools_use_nothing_from_inside_the_gateway():
    assert forbidden_imports("whowhere_tools", ["whowhere_services.gateway"]) == []
