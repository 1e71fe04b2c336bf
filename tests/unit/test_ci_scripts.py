"""The shell scripts that stop at the first error."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPTS = [".ci/run", ".ci/start-services", ".github/workflows/nightly.yml"]
EARLY_READER = re.compile(r"(?<!\|)\|\s+(?:head\b|grep\s+-\w*[qm]|awk\b[^|\n]*\bexit\b).*")


@pytest.mark.parametrize("name", SCRIPTS)
def test_no_pipe_ends_in_a_reader_that_leaves_early(name):
    """Under pipefail the writer then dies of SIGPIPE, but only now and then."""
    assert EARLY_READER.findall((ROOT / name).read_text()) == []
