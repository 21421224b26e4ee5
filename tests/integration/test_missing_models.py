"""Tests a command that starts its own services, on a machine that cannot get their models."""

from support.helpers import run


def test_a_missing_model_does_not_hide_why_a_service_cannot_start(tmp_path, monkeypatch):
    monkeypatch.setenv("WHOWHERE_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    done = run("demo", "--set", "identity.no_such_setting=1")
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "The identity service starts without its model: the Hugging Face hub" in done.stderr
    assert "no-such-setting" in done.stderr.splitlines()[-1]
