import pytest


@pytest.fixture(autouse=True)
def on_the_interpreter(monkeypatch):
    monkeypatch.setenv("COMPATLAB_DEVICE", "interp")
