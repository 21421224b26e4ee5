"""`whowhere models` fetches and builds networks, and says what to do when it cannot."""

import shutil
import subprocess

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import hf_hub_download

from support.helpers import ROOT, WHOWHERE, dressed, json_lines, run, succeed
from whowhere import UnavailableError
from whowhere_services.identity.models import BODY_PARTS, RESNET18
from whowhere_services.identity.recognition.body_parts.preprocessing import network_inputs
from whowhere_services.runtime.models.fetch import weights_of
from whowhere_services.runtime.models.registry import OnnxRuntime

IMAGES = network_inputs(dressed((40, 170, 70), (70, 80, 100)))


@pytest.fixture(scope="module")
def pretrained():
    return weights_of(RESNET18)


@pytest.fixture
def folder(pretrained, tmp_path, monkeypatch):
    monkeypatch.setenv("WHOWHERE_MODELS", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture
def no_hub(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))


def test_commands_that_start_together_build_one_whole_file(folder):
    def state():
        (line,) = (
            each for each in json_lines(succeed("models", "list", "--json")) if each["service"] == "identity"
        )
        return line["state"]

    assert state() == "missing"
    command = [WHOWHERE, "models", "fetch", "identity"]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert [(each.communicate()[0], each.returncode) for each in both] == [(f"{BODY_PARTS.path}\n", 0)] * 2
    assert state() == "ready"
    assert list(folder.glob("body*")) == [BODY_PARTS.path]
    assert OnnxRuntime().load(BODY_PARTS).run(None, {"pixels": IMAGES})[0].shape == (2, 5, 128)


def test_without_the_hub_it_says_what_to_put_where_and_then_uses_that(pretrained, folder, no_hub):
    def cause():
        done = run("models", "fetch", "identity")
        assert done.returncode == 1
        return done.stderr.splitlines()[-1]

    assert f"{RESNET18.revision}/model.safetensors as {folder}/resnet18.a1_in1k.safetensors" in cause()
    safetensors.numpy.save_file({"other": np.zeros(1)}, RESNET18.local_path)
    assert f"whose SHA-256 is {RESNET18.sha256}" in cause()
    assert not BODY_PARTS.path.exists()
    RESNET18.local_path.unlink()
    RESNET18.local_path.symlink_to(
        hf_hub_download(RESNET18.repository, "model.safetensors", revision=RESNET18.revision)
    )
    succeed("models", "fetch", "identity")
    assert BODY_PARTS.path.exists()


def test_a_missing_or_damaged_file_is_named(folder):
    with pytest.raises(UnavailableError, match=f"{BODY_PARTS.path} is missing: run `whowhere models fetch`"):
        OnnxRuntime().load(BODY_PARTS)
    folder.mkdir()
    BODY_PARTS.path.write_bytes(b"junk")
    with pytest.raises(UnavailableError, match=f"{BODY_PARTS.path} cannot be loaded.*; delete it"):
        OnnxRuntime().load(BODY_PARTS)


def test_managing_a_gallery_fetches_nothing(folder, tmp_path):
    gallery = shutil.copy(ROOT / "tests" / "data" / "galleries" / "0002.db", tmp_path)
    assert json_lines(succeed("people", "list", "--gallery", gallery, "--json"))
    assert not folder.exists()
