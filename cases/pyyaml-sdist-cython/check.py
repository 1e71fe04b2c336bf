"""Passes wherever PyYAML could be built."""

import yaml

assert yaml.safe_dump([1]) == "- 1\n"
