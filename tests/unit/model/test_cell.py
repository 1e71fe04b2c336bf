import pytest
from hypothesis import given
from hypothesis import strategies as st

from compatlab import axes
from compatlab.errors import BadInput
from compatlab.model.cell import make_cell, parse_cell, without_credentials
from compatlab.plan.select import clean_cell

names = st.text(st.characters(codec="utf-8", exclude_characters="/"), min_size=1)
texts = st.text(st.characters(codec="utf-8"))


def test_an_id_sorts_its_axes_and_leaves_the_host_out():
    cell = make_cell("c", "s", {"python": "3.12", "platform": "host", "cc": "gcc"})
    assert cell.id == "c/s[cc=gcc,python=3.12]"


def test_only_the_reserved_characters_are_encoded():
    cell = make_cell("c", "s", {"env.X": "a b,c=[d]%\té/:+"})
    assert cell.id == "c/s[env.X=a%20b%2Cc%3D%5Bd%5D%25%09é/:+]"


@given(names, names, st.dictionaries(texts.map("env.{}".format), texts))
def test_every_id_parses_back(case, subject, values):
    cell = make_cell(case, subject, values)
    assert parse_cell(cell.id) == cell
    assert len(cell.id.split()) == 1


@given(st.text() | st.text("c/s[]=,%25pkg.python13 env"))
def test_any_text_is_a_cell_or_a_clear_error(text):
    try:
        cell = clean_cell(text)
    except BadInput:
        return
    assert clean_cell(cell.id) == cell


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("git+https://me:p@ss@example.org/r.git@v1", "git+https://example.org/r.git@v1"),
        ("git+https://token@example.org/r", "git+https://example.org/r"),
        ("git+ssh://git@example.org/r@main", "git+ssh://git@example.org/r@main"),
    ],
)
def test_urls_lose_their_credentials(url, public):
    assert without_credentials(url) == public


@pytest.mark.parametrize(
    ("axis", "written", "clean"),
    [
        ("cc", "Clang14", "clang-14"),
        ("cc", " GCC 12 ", "gcc-12"),
        ("cc", "clang-14..19", "clang-14..clang-19"),
        ("python", "Python3.10", "3.10"),
        ("python", "3.14T", "3.14t"),
        ("python", "PyPy-3.9", "pypy3.9"),
        ("python", "conda3.12", "conda-3.12"),
        ("device", "CPU", "cpu"),
        ("platform", "QEMU-x86_64:Nehalem", "qemu-x86_64:Nehalem"),
        ("pkg.x", "v1.10", "1.10"),
        ("pkg.x", "LATEST", "latest"),
        ("pkg.x", "../a..b", "../a..b"),
        ("env.X", " As..Is ", " As..Is "),
    ],
)
def test_values_are_read_as_people_write_them(axis, written, clean):
    assert axes.clean_value(axis, written) == clean


@pytest.mark.parametrize(
    ("written", "clean"),
    [("Python", "python"), ("PKG.Ruamel_.Yaml", "pkg.ruamel-yaml"), ("ENV.Path2", "env.Path2")],
)
def test_axis_names_are_normalised(written, clean):
    assert axes.clean_name(written) == clean


@pytest.mark.parametrize(
    ("axis", "value", "message"),
    [
        ("cc", "clnag-14", "did you mean 'clang-14'"),
        ("cc", "14", "clang-14 or gcc-14"),
        ("python", "3", "is not a Python version"),
        ("device", "metl", "did you mean 'metal'"),
        ("platform", "ssh:-oProxyCommand=x", "write ssh:HOST"),
        ("pkg.x", "2.0..1.0", "backwards; write 1.0..2.0"),
        ("pkg.x", "src/x", "begins with ./"),
        ("env.X", "a\0b", "is not text"),
    ],
)
def test_a_bad_value_says_what_would_be_right(axis, value, message):
    with pytest.raises(BadInput, match=message):
        axes.clean_value(axis, value)


def test_values_sort_by_release():
    values = ["latest", "0.10.0", "0.9.2", "0.10.0rc1"]
    ordered = sorted(values, key=lambda value: axes.sort_key("pkg.x", value))
    assert ordered == ["0.9.2", "0.10.0rc1", "0.10.0", "latest"]
