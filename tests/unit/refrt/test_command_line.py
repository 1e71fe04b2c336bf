import json
import subprocess
import sys
from pathlib import Path

import pytest

from refrt import Tensor
from refrt.__main__ import main
from refrt.checks import Checks, failures
from refrt.program import Program


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def build(expression, name="p", inputs='[("f32", (2, 3))]'):
    Path(f"{name}.py").write_text(f"INPUTS = {inputs}\ndef program(x): return {expression}")
    return main(["build", f"{name}.py", "-o", name])


@pytest.mark.parametrize(
    ("expression", "flags", "code", "message"),
    [
        ("x", "--identity --non-zero --loops 3", 0, ""),
        ("x * 0", "", 0, ""),
        ("x * 0", "--identity --atol 1e-02", 1, "differs from its input in 6 of 6"),
        ("x * 0", "--non-zero", 1, "all zeros"),
        ("x + 0.001", "--identity", 1, "differs"),
        ("x + 0.001", "--identity --atol 1e-2", 0, ""),
        ("x * 1.001", "--identity --rtol 1e-2", 0, ""),
        ("x * 0 / 0", "", 1, "holds NaN"),
        ("x / 0", "--identity --atol 1e9", 1, "differs"),
        ("x.sum(0)", "--identity", 1, "have shapes"),
        ("x, x", "--identity", 1, "have shapes"),
    ],
)
def test_the_exit_code_tells_what_the_checks_found(capsys, expression, flags, code, message):
    assert build(expression) == 0
    assert main(["run", *flags.split(), "p"]) == code
    assert message in capsys.readouterr().err


def test_every_loop_is_checked_on_new_inputs():
    build("abs(x)", inputs='[("f32", ())]')
    assert 0 < len(list(failures(Program("p"), Checks(identity=True, loops=20)))) < 20


def test_one_failure_among_many_programs_fails_the_process():
    build("x", "good")
    build("x * 0", "bad")
    command = [sys.executable, "-m", "refrt", "run", "--identity", "good", "bad", "good"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "good: passed\n" * 2)


def test_a_saved_program_computes_what_the_function_does():
    build("(x @ x.reshape(3, 2) + 0.5).softmax()")
    x = Tensor([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]])
    assert Program("p")(x)[0].tolist() == (x @ x.reshape(3, 2) + 0.5).softmax().tolist()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, "No such file"),
        (lambda path: path.write_bytes(b""), "not a program"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "the program is damaged"),
    ],
)
def test_an_unreadable_program_exits_2(capsys, spoil, message):
    build("x + 1")
    spoil(Path("p"))
    assert main(["run", "p"]) == 2
    assert f"p: {message}" in capsys.readouterr().err


@pytest.mark.parametrize("line", ["", "run", "run --loops 0 p", "run --atol nan p", "probe tpu"])
def test_bad_usage_exits_2(line):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())


@pytest.mark.parametrize(
    ("expression", "inputs", "message"),
    [
        ("x +", "[]", "SyntaxError"),
        ("y", '[("f32", ())]', "NameError"),
        ("__import__('sys').exit(0)", '[("f32", ())]', "SystemExit"),
        ("1", '[("f32", ())]', "returns a tensor"),
        ("x * x.tolist()", '[("f32", ())]', "can't read a tensor's values"),
        ("x", '[("f64", ())]', "INPUTS holds pairs"),
    ],
)
def test_a_bad_source_exits_2_and_writes_nothing(capsys, expression, inputs, message):
    assert build(expression, inputs=inputs) == 2
    error = capsys.readouterr().err
    assert "p.py: " in error and message in error
    assert not Path("p").exists()


def test_a_build_does_not_overwrite_its_source():
    build("x")
    assert main(["build", "p.py", "-o", "./p.py"]) == 2
    assert Path("p.py").read_text().startswith("INPUTS")


def test_probe_prints_one_object(capsys):
    assert main(["probe", "interp"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert list(report) == ["name", "driver", "kind", "advertised", "probed"]
    assert report["probed"]["denormals"] is True


def test_an_absent_device_exits_77(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    assert main(["probe", "cuda"]) == 77
    assert "needs the package cuda-bindings" in capsys.readouterr().err
