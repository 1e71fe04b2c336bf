from compatlab.agent.reports import modules_of


def test_a_projects_modules_are_read_from_what_it_installed(tmp_path):
    files = """zzy.py pkg/__init__.py pkg/inner/__init__.py space/part/__init__.py space/part/x.py
        fast.cpython-311-x86_64-linux-gnu.so tests/__init__.py zzy.libs/z.so ../../../bin/z.py"""
    for project, record in (("Python_Zzy", files), ("other", "other.py")):
        info = tmp_path / f"lib/python3.11/site-packages/{project}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "RECORD").write_text("".join(f"{each},,\n" for each in record.split()))
    assert modules_of(str(tmp_path), ("python-zzy",)) == ["fast", "pkg", "space.part", "zzy"]
