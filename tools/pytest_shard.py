"""A pytest plugin: with `-p pytest_shard --shard=K/N`, runs every Nth test from the Kth."""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--shard", default="1/1", help="K/N: run every Nth test, from the Kth")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    shard, count = map(int, config.getoption("--shard").split("/"))
    # By name, since the order of parameters that come from a set differs between processes.
    own = set(sorted(item.nodeid for item in items)[shard - 1 :: count])
    items[:] = [item for item in items if item.nodeid in own]
