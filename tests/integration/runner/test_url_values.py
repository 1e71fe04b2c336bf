"""A URL's user reaches the script by every way of running it, and its password reaches no file."""

import pytest

from compatlab.model.withheld import is_withheld, withhold

SHOW = "import os, sys; print(repr([os.environ.get('URL'), *sys.argv[1:]]).encode().hex())"
URLS = ["db://alice@h/x", "db://bob@h/x", "db://bob:hunter2@h/x", "db://bob:hunter3@h/x"]
ARGS = ["ssh://deploy@h", "https://ghp_0123456789abc@h/r"]


def seen(output):
    return bytes.fromhex(output.split()[0]).decode()


def written_by_the_lab(lab):
    paths = [lab.root / "plan.json", *lab.store.rglob("*")]
    return b"".join(path.read_bytes() for path in paths if path.is_file())


@pytest.mark.parametrize("user", ["alice", "ci-bot2", "first.last", "git", "Admin"])
def test_a_login_is_no_secret(user):
    assert withhold(f"x://{user}@h") == f"x://{user}@h"


@pytest.mark.parametrize(
    "secret", ["ghp_abcdef", "a1b2c3d4e5", "token", "sk-live", "abcdefghijklmnopqrstuvwxyz"]
)
@pytest.mark.parametrize("form", ["x://{}@h", "x://me:{}@h", "x://{}:x-oauth-basic@h", "x://:{}@h"])
def test_a_password_or_token_is_withheld_once(secret, form):
    public = withhold(form.format(secret))
    assert secret not in public and is_withheld(public) and withhold(public) == public


@pytest.mark.slow
def test_run_plan_and_repro_give_each_cell_its_own_values(lab):
    known = f'[[known]]\nwhen = {{ env.URL = "{URLS[3]}" }}'
    script = f"{SHOW}; sys.exit(os.environ['URL'].endswith('3@h/x'))"
    lab.case("c", script, subject=f'axes = ["env.URL"]\nargs = {ARGS}', known=known)
    lab.profile(f"[axes]\nenv.URL = {URLS}")
    wanted = [repr([url, *ARGS]) for url in URLS]
    direct = lab.run()
    assert [seen(lab.output(each)) for each in direct.values()] == wanted
    lab.cli("plan", "--out", "plan.json")
    planned = lab.run("--plan", "plan.json")
    assert [seen(lab.output(planned[cell])) for cell in direct] == wanted
    assert seen(lab.cli("repro", list(direct)[2]).stdout) == wanted[2]
    assert b"hunter" not in written_by_the_lab(lab) and b"ghp_" not in written_by_the_lab(lab)


def test_a_step_keeps_its_password_out_of_the_results(lab):
    lab.case("c", SHOW, subject=f'steps = [{{ set = {{ env.URL = "{URLS[2]}" }} }}, {{}}]')
    (result,) = lab.run().values()
    assert seen(lab.output(result, 0)) == repr([URLS[2]])
    assert b"hunter" not in written_by_the_lab(lab)


def test_a_secret_that_is_lost_is_asked_for(lab):
    lab.write("r.py", SHOW)
    lab.cli("try", "r.py", "-a", f"env.URL={URLS[2]}", "--", *ARGS)
    (cell,) = lab.results()
    assert "was not stored" in lab.cli("repro", cell, code=2).stderr
    lab.env |= {"A": URLS[3], "B": ARGS[1]}
    lab.cli("repro", cell, code=2)
    lab.env["A"] = URLS[2]
    assert seen(lab.cli("repro", cell).stdout) == repr([URLS[2], *ARGS])
