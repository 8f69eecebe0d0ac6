"""Tests a GPU cluster's RDMA fabric and names the bad part."""

__version__ = "0.3.0"
