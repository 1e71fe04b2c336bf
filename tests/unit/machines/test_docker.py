"""Telling an image without Python from an engine that is broken."""

import pytest

from compatlab.machines.docker import _NO_PYTHON


@pytest.mark.parametrize(
    ("said", "absent"),
    [
        ('runc create failed: exec: "python3": executable file not found in $PATH', True),
        ("crun: executable file `python3` not found in $PATH: No such file or directory", True),
        ("crun: setrlimit `RLIMIT_NOFILE`: Operation not permitted: OCI permission denied", False),
    ],
)
def test_a_missing_program_is_known_in_the_words_of_runc_and_crun(said, absent):
    assert bool(_NO_PYTHON.search(said)) == absent
