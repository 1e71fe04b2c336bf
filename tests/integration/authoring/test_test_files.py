"""Files of tests, run by the real pytest in real cells."""

import pytest

CLASS = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): self.fail('bug')"
FILES = {
    "fails": ("def test_a(): assert False", "fail"),
    "passes": ("def test_a(tmp_path): assert tmp_path.exists()", "pass"),
    "unittest": (CLASS, "fail"),
    "drops_status": (
        "import pytest\ndef test_a(): assert 0\nif __name__ == '__main__': pytest.main([__file__])",
        "fail",
    ),
    "skips": ("import pytest\ndef test_a(): pytest.skip('no')", "unsupported"),
    "collects_none": ("__test__ = False\ndef test_a(): ...", "error"),
    "exits_early": ("import os\ndef test_a(): os._exit(0)", "fail"),
    "discovers_none": (
        "import unittest\nunittest.TextTestRunner().run(unittest.TestSuite())",
        "error",
    ),
}


@pytest.mark.slow
def test_only_a_test_that_ran_can_pass(lab):
    for name, (text, _) in FILES.items():
        lab.case(name, text)
    statuses = {result.case: result.status for result in lab.run(code=1).values()}
    assert statuses == {name: status for name, (_, status) in FILES.items()}


@pytest.mark.slow
def test_a_tried_test_file_gets_its_fixtures_and_arguments(lab):
    lab.write("p/conftest.py", "import pytest\n@pytest.fixture\ndef two(): return 2")
    lab.write("p/tests/test_x.py", "def test_good(two): assert two == 2\ndef test_bad(): assert 0")
    done = lab.cli("try", "p/tests/test_x.py", "--", "-k", "good")
    assert "pytest runs it" in done.stderr and "conftest.py" in done.stderr
    lab.cli("try", "p/tests/test_x.py", code=1)
