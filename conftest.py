"""Keeps `pytest suites/` and the project's own tests from writing into the source folders."""

import sys

sys.dont_write_bytecode = True
