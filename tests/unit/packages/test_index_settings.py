"""Which of uv's and pip's settings decide where packages come from."""

import os

import pytest

from compatlab.errors import BadInput
from compatlab.packages.index_settings import read_config

A, B, C = (f"https://{name}.invalid/simple" for name in "abc")


@pytest.fixture
def config(tmp_path, monkeypatch):
    """Reads the settings with only these files and variables."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "SSL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))
    monkeypatch.chdir(tmp_path)

    def read(files=None, wheels=None, **variables):
        for name, text in ({"system/uv/uv.toml": ""} | (files or {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return read_config(wheels)

    return read


def extra(config):
    return [each.url for each in config.extra]


def test_without_settings_there_is_only_the_public_index(config):
    read = config()
    assert (read.default, read.indexes, read.strategy) == (None, (), "first-index")


def test_variables_come_before_the_projects_file_and_that_before_the_users(config):
    files = {"uv.toml": f'[[index]]\nurl = "{B}"', "user/uv/uv.toml": f'[[index]]\nurl = "{C}"'}
    assert extra(config(files, UV_INDEX=A)) == [A, B, C]


def test_the_first_index_of_a_name_and_the_first_default_win(config):
    text = f'index-url = "{C}"\n[[index]]\nname = "own"\nurl = "{C}"'
    read = config({"uv.toml": text}, UV_INDEX=f"own={A}", UV_DEFAULT_INDEX=B)
    assert (extra(read), read.default, len(read.indexes)) == ([A], B, 2)


def test_pips_indexes_are_all_searched_and_only_if_uv_names_none(config):
    read = config(PIP_INDEX_URL=A, PIP_EXTRA_INDEX_URL=B)
    assert (read.default, extra(read), read.strategy) == (A, [B], "unsafe-best-match")
    read = config(UV_INDEX=C)
    assert (read.default, extra(read), read.strategy) == (None, [C], "first-index")


def test_an_explicit_index_leaves_pips_in_place(config):
    text = f'[[index]]\nname = "own"\nurl = "{B}"\nexplicit = true'
    read = config({"uv.toml": text}, PIP_INDEX_URL=A)
    assert (read.default, extra(read)) == (A, [])


def test_a_relative_path_starts_at_its_file(config, tmp_path):
    read = config({"user/uv/uv.toml": 'find-links = ["wheels"]'})
    assert read.find_links == ((tmp_path / "user/uv/wheels").as_uri(),)


def test_a_folder_of_wheels_replaces_every_index(config, tmp_path):
    read = config(wheels=".", UV_INDEX=A)
    assert (read.indexes, read.no_index, read.find_links) == ((), True, (tmp_path.as_uri(),))


def test_uv_no_config_ignores_the_files(config):
    assert config({"uv.toml": f'index-url = "{A}"'}, UV_NO_CONFIG="1").default is None


def test_uvs_proxy_comes_before_pips_and_trusted_hosts_add_up(config):
    text = 'https-proxy = "http://uv.invalid"\nallow-insecure-host = ["a.invalid"]'
    read = config({"uv.toml": text}, PIP_PROXY="http://pip.invalid", PIP_TRUSTED_HOST="b.invalid")
    assert read.connection.proxies == {"http": "http://pip.invalid", "https": "http://uv.invalid"}
    assert read.connection.trusted_hosts == ("a.invalid", "b.invalid")


@pytest.mark.parametrize("text", ["index-url = ", "index-url = 3", "[[index]]\nname = 'no url'"])
def test_a_bad_file_is_named(config, text):
    with pytest.raises(BadInput, match=r"uv\.toml: .*cannot be read"):
        config({"uv.toml": text})
