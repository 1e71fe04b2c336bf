"""What uv's messages mean. The integration tests hold these wordings against the real uv."""

import pytest

from compatlab.errors import LabError
from compatlab.model.availability import BuildFailed, Refused, Unsupported
from compatlab.packages import uv_errors


def no_solution(because):
    return (
        "error: No solution found when resolving dependencies\n"
        f"  cause: Because {because}, we can conclude that your requirements are unsatisfiable.\n"
    )


@pytest.mark.parametrize(
    ("stderr", "reason"),
    [
        (no_solution("there is no version of lib==9 and you require lib==9"), "no-release"),
        (no_solution("lib was not found in the package registry"), "no-release"),
        (no_solution("lib==2 has no usable wheels and you require lib==2"), "no-wheel"),
        (no_solution("lib==2 has no wheels with a matching platform tag"), "no-wheel"),
        (no_solution("app==1 depends on lib>=2 and you require lib==1"), "conflict"),
        ("error: Failed to fetch: `https://index.invalid/lib/`\n  cause: dns error", "network"),
        ("error: HTTP status server error (503 Service Unavailable) for url (x)", "network"),
    ],
)
def test_an_unavailable_package_gets_its_reason(stderr, reason):
    assert uv_errors.failure(stderr, "lib").reason == reason


def test_a_warning_about_the_network_does_not_hide_the_cause():
    stderr = "warning: dns error\n" + no_solution("there is no version of lib==9")
    assert uv_errors.failure(stderr, "lib").reason == "no-release"


def test_a_release_for_another_python_is_unsupported():
    because = (
        "the current Python version (3.9.1) does not satisfy Python>=3.11 "
        "and lib==2 depends on Python>=3.11"
    )
    failure = uv_errors.failure(no_solution(because), "lib")
    assert (type(failure), str(failure)) == (Unsupported, "lib 2 needs Python >=3.11")


def test_a_failed_build_is_a_result_even_if_its_output_mentions_the_network():
    stderr = "Failed to build `lib==1`\n  cause: The build backend returned an error\ntimed out"
    assert type(uv_errors.failure(stderr, "lib")) is BuildFailed
    assert uv_errors.failed_build(stderr) == "lib"


def test_a_full_disk_is_never_a_failed_build():
    failure = uv_errors.failure("build backend returned an error: No space left on device", "lib")
    assert (type(failure), "the disk is full" in str(failure)) == (LabError, True)


def test_a_refusal_names_the_url_without_its_password():
    stderr = "HTTP status client error (401 Unauthorized) for url (https://me:pw@a.invalid/x.whl)"
    failure = uv_errors.failure(stderr, "lib")
    assert type(failure) is Refused
    assert str(failure).startswith("https://a.invalid/x.whl answered 401")


def test_an_unknown_message_is_an_error_of_the_lab():
    failure = uv_errors.failure("error: something new " + "x" * 500, "lib")
    assert type(failure) is LabError
    assert str(failure).startswith("cannot install lib: error: something new")
    assert len(str(failure)) == 240


def test_the_pins_of_an_explanation_are_read_without_extras_or_punctuation():
    stderr = no_solution("app[x]==1.0+cpu depends on lib==2.*, and on dep==3.")
    assert uv_errors.pins_in(stderr) == {"app": "1.0+cpu", "lib": "2.*", "dep": "3"}
