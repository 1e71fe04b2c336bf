"""Moved to `compatlab.plan.select`."""

from compatlab.plan.select import parse_shard, shard_of

__all__ = ["parse_shard", "shard_of"]
