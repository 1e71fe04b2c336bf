"""A secret that a cell is given reaches the script, and nothing that the lab writes or prints."""

import gzip
import hashlib
import re
import shlex

import pytest

from compatlab.axes import public_value
from compatlab.execute.scrub import Scrubber, hide_in_id
from compatlab.model.case import File
from compatlab.model.withheld import is_withheld, public_part, secrets_behind
from compatlab.plan.public_files import public_file
from compatlab.store import Store
from projects import Project, write_wheels

SECRET = "ZZ0123456789abcdefghijklmnopqrstuvwxyzZZ"
DIGEST = hashlib.sha256(SECRET.encode()).hexdigest()
SCRIPT = f"""
    import hashlib, os
    value = os.environ["NAME"]
    assert hashlib.sha256(value.encode()).hexdigest() == "{DIGEST}"
    print("it is", value)
    raise SystemExit(f"rejected {{value}}")
"""


def assert_not_leaked(lab, *commands):
    texts = [(each.stdout + each.stderr).encode() for each in commands]
    for path in filter(lambda it: it.is_file(), lab.store.rglob("*")):
        content = path.read_bytes()
        texts.append(gzip.decompress(content) if path.suffix == ".gz" else content)
    for text in texts:
        assert SECRET[:10].encode() not in text and SECRET[-10:].encode() not in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "flags"),
    [("PLAIN", ["--pass-env", "PLAIN"]), ("API_TOKEN", ["-a", f"env.API_TOKEN={SECRET}"])],
)
def test_try_saves_a_case_that_runs_once_the_variable_is_set(lab, name, flags):
    lab.env |= {name: SECRET} if "--pass-env" in flags else {}
    script = lab.write("repro.py", SCRIPT.replace("NAME", name))
    done = lab.cli("try", script, *flags, "--markdown", "--save", "kept", code=None)
    (result,) = lab.results().values()
    assert lab.output(result) == "it is <secret>\nrejected <secret>\n"
    assert SECRET not in (lab.root / "cases/kept/case.toml").read_text()
    lab.env[name] = SECRET
    again = lab.cli("run", "kept")
    assert_not_leaked(lab, done, again)
    del lab.env[name]
    assert lab.cli("run", "kept", code=None).returncode in (2, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "search",
    [
        ["bisect", "--over", "pkg.flip=1..2"],
        ["why", "--good", "pkg.flip=1", "--bad", "pkg.flip=2"],
    ],
    ids=lambda it: it[0],
)
def test_a_search_passes_the_variable_to_every_cell(lab, search):
    lab.use_wheels(("flip", "1", ""), ("flip", "2", ""))
    lab.env["PLAIN"] = SECRET
    script = "import flip, os\nkey = os.environ['PLAIN']\nassert flip.VERSION == '1', key"
    flags = ["--pass-env", "PLAIN", "--store", lab.store]
    done = lab.cli(*search, lab.write("repro.py", script), *flags)
    assert "AssertionError: <secret>" in done.stdout
    assert_not_leaked(lab, done)


@pytest.mark.slow
def test_a_result_is_not_reused_for_another_value(lab):
    lab.case("c", "import os; assert os.environ['PIN'] == 'right'", top='pass_env = ["PIN"]')
    for value, code in (("right", 0), ("wrong", 1)):
        lab.env["PIN"] = value
        lab.run("--changed", code=code)


@pytest.mark.slow
@pytest.mark.parametrize("given", [["--pass-env", "MY_KEY"], ["-a", f"env.MY_KEY={SECRET}"]])
def test_check_hides_what_pytest_shortens(tmp_path, given):
    (tmp_path / "wheels").mkdir()
    project = Project(tmp_path / "demo", write_wheels(tmp_path / "wheels"))
    project.env["MY_KEY"] = SECRET
    project.write(
        "tests/test_login.py",
        """
        import os, pytest

        @pytest.mark.parametrize("key", [os.environ["MY_KEY"]])
        def test_login(key):
            assert key == "another"
        """,
    )
    flags = ["-a", "python=system", "-a", "resolution=latest", *given]
    done = project.cli("check", *flags, code=1)
    assert "test_login[<MY_KEY>]" in done.stdout
    command = shlex.split(re.search("compatlab (repro .*)", done.stdout)[1])
    assert 'key == "another"' in project.cli(*command, code=None).stdout
    assert_not_leaked(project, done)


@pytest.mark.slow
def test_the_password_of_a_url_is_hidden_when_it_is_printed_alone(lab):
    script = "import os, sys\nfor url in os.environ['DB'], sys.argv[1]: print(url[8:-3])"
    flags = ["-a", f"env.DB=db://al:{SECRET[:20]}@db", "--", f"db://al:{SECRET[20:]}@db"]
    done = lab.cli("try", lab.write("repro.py", script), *flags)
    (result,) = lab.results().values()
    assert lab.output(result) == "<secret>\n<secret>\n"
    assert_not_leaked(lab, done)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--pass-env", "NOT_SET"], "NOT_SET: no variable of that name is set"),
        (["--pass-env", SECRET], "no variable of that name is set"),
        (["--pass-env", f"A={SECRET}"], "name alone"),
        (["--pass-env", "A", "-a", "env.A=1"], "would override the axis env.A"),
        (["--pass-env", "HOME"], "the lab sets it"),
    ],
)
def test_a_mistake_is_refused_without_showing_the_value(lab, flags, said):
    lab.env["A"] = "1"
    refused = lab.cli("try", lab.write("repro.py", "pass"), *flags, code=2)
    assert said in " ".join(refused.stderr.split())
    assert_not_leaked(lab, refused)


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_lock_files_passwords_fetch_its_packages_and_are_not_stored(lab, index, encoding):
    index.wheel("thing", "1")
    index.password = SECRET
    url = index.url.replace("//", f"//me:{SECRET}@")
    wheel = url.replace("simple", "thing-1-py3-none-any.whl")
    lab.write("pins.txt", f"--extra-index-url {url}\nthing @ {wheel}\n".encode(encoding))
    done = lab.cli("try", lab.write("repro.py", "import thing"), "-a", "lock=pins.txt")
    assert_not_leaked(lab, done)
    store = Store(lab.store)
    stored = store.plan(store.latest().plans[0]).cases["repro"].files["pins.txt"].content
    assert b"thing @ http://127.0.0.1" in stored


@pytest.mark.parametrize(
    ("axis", "value", "is_secret"),
    [
        ("env.HF_TOKEN", "abc123", True),
        ("env.PGPASSWORD", "pw", True),
        ("env.AWS_SECRET_ACCESS_KEY", "a/b+c", True),
        ("opt.api-key", "12345678", True),
        ("env.X", "ghp_" + "a1" * 18, True),
        ("env.TOKENIZERS_PARALLELISM", "sometimes", False),
        ("env.MAX_TOKENS", "4096", False),
        ("env.HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", False),
        ("env.KEYBOARD", "dvorak", False),
        ("env.API_TOKEN", "", False),
    ],
)
def test_only_secrets_are_withheld_from_an_axis(axis, value, is_secret):
    public = public_value(axis, value)
    assert (public != value, public_value(axis, public)) == (is_secret, public)


@pytest.mark.parametrize(
    ("secret", "printed", "stored"),
    [
        ("42", "line 142 has 42", "line 142 has <secret>"),
        ("a/b+c\\d", "?k=a%2Fb%2Bc%5Cd 'a/b+c\\\\d'", "?k=<secret> '<secret>'"),
        ("first line of it\nsecond line of it\n", "> second line of it.", "> <secret>."),
        ("hunter2hunter2", "Basic aHVudGVyMmh1bnRlcjI=", "Basic <secret>="),
        (SECRET, f"'{SECRET[:12]}...{SECRET[-13:]}'", "'<secret>...<secret>'"),
        ("", "all of it", "all of it"),
    ],
)
def test_a_value_is_hidden_however_it_is_printed(secret, printed, stored):
    assert Scrubber({}).clean(printed, secrets=[secret]) == stored


@pytest.mark.parametrize(
    "value",
    [
        "postgres://al:{}@db/x",
        "host=db password={} dbname=x",
        "host=db password = '{}' dbname=x",
        "Server=db;Pwd={};Database=x",
        "https://host/x?token={}",
        "https://al:other@host/x?a=1&X-Amz-Signature={}#part",
        "--api-key={}",
    ],
)
def test_a_secret_within_a_value_is_withheld_and_hidden_when_printed_alone(value):
    given = value.format(SECRET)
    public = public_value("env.DB", given)
    assert SECRET not in public and is_withheld(public)
    assert public_value("env.DB", public) == public != public_value("env.DB", value.format("pw"))
    assert public_part(public) == public_part(given)
    hidden = secrets_behind(public, given)
    assert Scrubber({}, hidden).clean(f"db got {SECRET}") == "db got <secret>"
    assert Scrubber({}).clean(SECRET, secrets=[given]) == "<secret>"
    assert SECRET not in hide_in_id(f"t.py::test[{SECRET}]", {"DB": hidden})


@pytest.mark.parametrize(
    "value",
    ["https://host/x?q=token&page=2", "--max-tokens=4096", "eos_token=</s>", "password= user=al"],
)
def test_an_ordinary_setting_is_not_withheld(value):
    assert public_value("env.ARGS", value) == value


def test_a_password_that_is_an_everyday_word_leaves_other_words_alone():
    given = ["postgres://postgres:postgres@db", "db://al:pass@db"]
    assert Scrubber({}, given).clean("postgres passed: pass") == "postgres passed: <secret>"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", '# /// script\n# dependencies = ["x @ http://al:{}@host/x.whl"]\n# ///\n'),
        ("pins", "x[fast] @ https://host/x.whl?token={}#sha256=0\n"),
        ("pins.txt", "--extra-index-url https://al:{}@host/simple\n"),
        ("sub/uv.lock", 'source = {{ registry = "https://al:{}@host/simple" }}\n'),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_stored_file_has_no_login_of_a_package_source(name, text, encoding):
    stored = public_file(name, File(text.format(SECRET).encode(encoding))).content.decode()
    assert SECRET not in stored and "://host/" in stored


def test_a_url_that_is_a_scripts_input_is_stored_as_it_is():
    file = File(b"urlsplit('http://user:pass@host/?token=abc')\r\n")
    assert public_file("a.py", file) == file


def test_a_bundle_has_no_password_of_a_lock_file_or_an_argument(lab):
    lab.write("pins.txt", f"x @ http://al:{SECRET}@127.0.0.1/x-1-py3-none-any.whl\n")
    script, out = lab.write("repro.py", "open('pins.txt')"), lab.root / "bundle.py"
    done = lab.cli("bundle", script, "--out", out, "--", f"db://al:{SECRET}@db/x")
    assert "x @ http://127.0.0.1" in out.read_text() and SECRET not in out.read_text()
    assert "passwords and tokens in pins.txt, the arguments" in done.stdout + done.stderr
