"""`shrink`, `why --shrink` and lists of flags, through the real command line."""

import json
import signal

import pytest

from labs import wait_until

pytestmark = pytest.mark.slow

FILLER = "".join(f"v{n} = math.sqrt({n})\nassert v{n} >= 0\n" for n in range(12))
HEADER = '# /// script\n# dependencies = ["base"]\n# ///\n'


@pytest.fixture(autouse=True)
def releases(lab):
    lab.use_wheels(
        ("base", "1.0", "def total(xs): return sum(xs)"),
        ("base", "1.1", "def total(xs): return sum(x for x in xs if x > 0)"),
    )


def shrink(lab, script, *flags, name="repro.py", code=0):
    lab.write(name, script)
    out = f"small{name[name.index('.') :]}"
    found = json.loads(lab.cli("shrink", name, "--out", out, "--json", *flags, code=code).stdout)
    assert (lab.root / name).read_text() == script
    assert code or (lab.root / out).read_text() == found["script"]
    return found


def test_it_cannot_slip_to_a_script_that_fails_everywhere(lab):
    body = 'xs = [1]\nxs.append(-3)\nxs.append(4)\nassert base.total(xs) == 2, "wrong sum"\n'
    found = shrink(lab, f"{HEADER}import base, math\n{FILLER}{body}", "--good", "base==1.0")
    assert found["script"] == HEADER + "import base\n" + body.replace('"', "'")
    assert 10 < found["runs"] < 200


def test_a_wrong_output_keeps_the_line_that_differs(lab):
    script = f"import base, math\n{FILLER}print('start')\nprint(base.total([5, -3]))\n"
    found = shrink(lab, script, "--good", "base==1.0", "--bad", "base==1.1")
    assert found["script"] == "import base\nprint(base.total([5, -3]))\n"


def test_a_shell_script_is_shrunk_by_lines_and_keeps_its_interpreter(lab):
    script = "#!/bin/sh\necho a\nif true; then\n  echo b\n  echo 'error: it broke'\nfi\nexit 1\n"
    found = shrink(lab, script, name="repro.sh")
    assert found["script"] == "#!/bin/sh\necho 'error: it broke'\nexit 1\n"


def test_nothing_is_written_without_a_bug_or_over_the_original(lab):
    assert "passes as given" in shrink(lab, "print(1)", code=1)["text"]
    assert not (lab.root / "small.py").exists()
    (lab.root / "link.py").symlink_to("repro.py")
    assert "never overwritten" in lab.cli("shrink", "repro.py", "--out", "link.py", code=2).stderr


def test_ctrl_c_leaves_the_best_so_far(lab):
    script = f"import math, time\n{FILLER}time.sleep(0.3)\nmath.nothing\n{FILLER}"
    process = lab.start("shrink", lab.write("repro.py", script), "--out", "small.py")
    wait_until((lab.root / "small.py").exists)
    process.send_signal(signal.SIGINT)
    assert "so far is in small.py" in process.communicate()[1] and process.returncode == 130
    assert "math.nothing" in (lab.root / "small.py").read_text()


def test_the_reply_and_the_saved_case_have_the_small_script(lab):
    lab.write("repro.py", f"import base, math\n{FILLER}assert base.total([-1]) == -1\n")
    reply = lab.cli("why", "repro.py", "--with", "base", "--shrink", "--markdown", "--save", "sum")
    assert "Smallest script: 2 lines of 26" in reply.stdout and "sqrt" not in reply.stdout
    assert "sqrt" not in (lab.root / "cases/sum/repro.py").read_text()
    assert sorted(each.status for each in lab.run("sum").values()) == ["fail", "pass"]


@pytest.mark.parametrize(
    ("test", "guilty"),
    [
        ("'-c' in f", ["-c"]),
        ("'-b' in f and '-d' in f", ["-b", "-d"]),
        ("'-b' in f or '-d' in f", ["-b", "-d"]),
    ],
)
def test_a_variable_that_holds_flags_is_narrowed_to_those_that_decide(lab, test, guilty):
    lab.write("repro.py", f"import os\nf = os.getenv('FLAGS', '').split()\nassert not ({test})")
    done = lab.cli("why", "repro.py", "-a", "env.FLAGS=-a -b -c -d -e", "--json")
    causes = json.loads(done.stdout)["causes"]
    assert sorted((each["axis"], each["bad"]) for each in causes) == [
        ("env.FLAGS", it) for it in guilty
    ]


def test_a_flag_that_only_the_passing_value_has_can_be_the_cause(lab):
    lab.write("repro.py", "import os\nassert '-b' in os.environ['FLAGS']")
    sides = ("--good", "env.FLAGS=-a -b", "--bad", "env.FLAGS=-a -c -d")
    causes = json.loads(lab.cli("why", "repro.py", *sides, "--json").stdout)["causes"]
    assert causes == [{"axis": "env.FLAGS", "good": "-b", "bad": "absent"}]


def test_with_no_passing_environment_an_assertion_keeps_its_values(lab):
    script = "import base\nunused = 1\ngot = base.total([5, -3])\nassert got == 2\n"
    assert shrink(lab, script, "--with", "base")["script"] == script.replace("unused = 1\n", "")
