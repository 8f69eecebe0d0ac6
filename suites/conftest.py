"""Lets `pytest suites/` take --hosts, --out and the rest without their prefix."""

import pytest

from fabricprobe.plugin import add_options


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser, "")
