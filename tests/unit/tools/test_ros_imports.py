"""`sources` builds on `ros`, and inside `ros` the bags and the live robot build on the conversions."""

import pytest

from support.helpers import ROOT


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("ros", "sources"),
        ("ros/convert", "ros.bag"),
        ("ros/convert", "ros.dds"),
        ("ros/bag", "ros.dds"),
        ("ros/dds", "ros.bag"),
    ],
)
def test_a_package_does_not_import_one_that_builds_on_it(folder, forbidden):
    paths = list((ROOT / "clients/whowhere_tools" / folder).rglob("*.py"))
    assert paths
    assert [path.name for path in paths if f"from whowhere_tools.{forbidden}" in path.read_text()] == []
