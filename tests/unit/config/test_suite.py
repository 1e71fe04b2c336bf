"""Which Python files are test files."""

import pytest

from compatlab.config.suite import pytest_options

TEST = "def test_a():\n    assert False\n"
CLASS = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): ...\n"
MAIN = "if __name__ == '__main__':\n    "


@pytest.mark.parametrize(
    "text",
    [
        TEST,
        CLASS,
        "class TestA:\n    def test_a(self): ...",
        "async def test_a(): ...",
        f"np.random.seed(0)\n{TEST}def test_b():\n    test_a()",
        f"{CLASS}class B(A): ...",
        f"{TEST}{MAIN}print('run me with pytest')",
        f"{TEST}{MAIN}unittest.main()",
        f"{TEST}{MAIN}pytest.main([__file__])",
        f"{TEST}newer syntax ?!",
    ],
)
def test_tests_that_the_file_does_not_run_go_to_pytest(text):
    assert pytest_options(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "",
        "assert 1",
        f"{TEST}test_a()",
        f"{TEST}def main():\n    test_a()\nmain()",
        f"{TEST}for each in [test_a]: each()",
        f"{TEST}for name, each in list(globals().items()): ...",
        f"{TEST}{MAIN}sys.exit(pytest.main([__file__]))",
        f"{TEST}{MAIN}app.run()",
        f"{TEST}sys.exit(0)",
        f"{CLASS}{MAIN}unittest.main()",
        f"{CLASS}unittest.TextTestRunner().run(suite)",
        "class Model(Base):\n    def test_step(self): ...",
        f"{TEST}test_a()\nnewer syntax ?!",
    ],
)
def test_a_program_stays_a_program(text):
    assert pytest_options(text) is None


def test_a_file_keeps_its_own_options():
    assert pytest_options(f"{TEST}pytest.main(['-W', 'error', 'a.py'])") == ["-W", "error"]
