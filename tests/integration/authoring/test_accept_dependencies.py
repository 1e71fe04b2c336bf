"""`accept` names a dependency that changed since the failing cell last passed."""

import tomllib

import pytest

from labs import make_wheel


@pytest.mark.slow
def test_a_dependency_that_broke_every_cell_becomes_a_condition(lab):
    lab.use_wheels(("dep", "1.0"))
    make_wheel(lab.root / "wheels", "lib", "1.0", requires=["dep"])
    script = "from importlib.metadata import version\nassert version('dep') == '1.0', 'broke'"
    path = lab.case("bug", script, subject='axes = ["pkg.lib"]')
    lab.profile('[axes]\npkg.lib = ["1.0"]')
    lab.run("-j", "1")
    make_wheel(lab.root / "wheels", "dep", "2.0")
    lab.run("-j", "1", code=1)
    lab.cli("accept")
    [known] = tomllib.loads(path.read_text())["known"]
    assert known["when"] == {"pkg": {"lib": "1.0", "dep": "2.0"}}
    lab.run("-j", "1")
