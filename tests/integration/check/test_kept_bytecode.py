"""Test modules are compiled once, where only their source decides the code."""

import uuid

import pytest

from projects import Project, write_wheels


@pytest.mark.slow
def test_rewritten_tests_are_kept_unless_they_warn_or_a_plugin_rewrites_them(tmp_path):
    (tmp_path / "wheels").mkdir()
    project = Project(tmp_path / "demo", write_wheels(tmp_path / "wheels"))
    log = tmp_path / "compiled"
    spy = f"""if True:
        import os, sys
        def note(event, arguments):
            if event == "compile" and os.path.basename(str(arguments[1])).startswith("test_"):
                with open({str(log)!r}, "a") as file:
                    print(os.path.basename(arguments[1]), file=file)
        sys.addaudithook(note)
    """

    def compiled(code=0):
        log.write_text("")
        project.check("--no-bounds", code=code)
        return set(log.read_text().split())

    test = f"def test_a(): assert test_a.__code__.co_filename == __file__  # {uuid.uuid4()}"
    project.write("conftest.py", spy)
    project.write("test_a.py", test)
    project.write("test_warns.py", "def test_b(): assert (0, 'always true')")
    assert compiled() == {"test_a.py", "test_warns.py"}
    assert compiled() == {"test_warns.py"}
    patch = "import _pytest.assertion.rewrite as it; it.rewrite_asserts = lambda *_: None"
    project.write("conftest.py", f"{spy}\n{patch}".encode())
    assert "test_a.py" in compiled()
    project.write("conftest.py", spy)
    project.write("test_a.py", test.replace("==", "!="))
    assert "test_a.py" in compiled(code=1)
