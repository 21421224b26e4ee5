import shutil
import subprocess

import numpy as np
import pytest
import safetensors.numpy
import torch
from huggingface_hub import hf_hub_download
from torch.nn import functional

from support.helpers import ROOT, WHOWHERE, dressed, json_lines, run, succeed
from whowhere import UnavailableError
from whowhere_services.identity.models import BODY_PARTS, RESNET18
from whowhere_services.identity.recognition.body_parts import onnx_build
from whowhere_services.identity.recognition.body_parts.backbone import resnet18
from whowhere_services.identity.recognition.body_parts.preprocessing import network_inputs
from whowhere_services.runtime.models.fetch import weights_of
from whowhere_services.runtime.models.onnx_graph import Graph
from whowhere_services.runtime.models.registry import Model, OnnxRuntime
from whowhere_services.runtime.models.resnet import folded
from whowhere_training.reid.network import CHANNELS, BodyPartsNetwork, pooled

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


def outputs(model):
    return OnnxRuntime().open(model.SerializeToString()).run(None, {"pixels": IMAGES})


def test_folding_gives_what_convolution_and_batch_normalisation_give(pretrained):
    x, name, norm = torch.rand(1, 64, 5, 5), "layer2.0.downsample.0", "layer2.0.downsample.1"
    parts = (
        torch.tensor(pretrained[f"{norm}.{part}"])
        for part in ("running_mean", "running_var", "weight", "bias")
    )
    apart = functional.batch_norm(functional.conv2d(x, torch.tensor(pretrained[f"{name}.weight"])), *parts)
    assert torch.allclose(
        functional.conv2d(x, *map(torch.tensor, folded(pretrained)[name])), apart, atol=1e-3
    )


def test_eight_bits_stay_close_to_float(pretrained):
    exact = Graph()
    wanted = outputs(exact.model(resnet18(exact, folded(pretrained), layers=3)))
    coarse = Graph(exact.measure_ranges([IMAGES]))
    got = outputs(coarse.model(resnet18(coarse, folded(pretrained), layers=3)))
    assert [each.shape[1:] for each in got] == [(64, 32, 16), (128, 16, 8), (256, 8, 4)]
    assert all(0 < np.linalg.norm(a - b) < 0.15 * np.linalg.norm(a) for a, b in zip(wanted, got, strict=True))


def test_the_served_network_is_the_trained_one(pretrained):
    torch.manual_seed(0)
    network = BodyPartsNetwork(folded(pretrained))
    with torch.no_grad():
        for parameter in filter(lambda each: each.requires_grad, network.parameters()):
            parameter += 0.02 * torch.randn_like(parameter)
        wanted, _ = pooled(*network(torch.tensor(IMAGES)))
    trained = {name: value.numpy() for name, value in network.arrays().items()}
    in_float = {"steps": np.zeros(0), "ranges": np.zeros(0)}
    uncut = {"mean": np.zeros(CHANNELS), "components": np.eye(CHANNELS)}
    (got,) = outputs(onnx_build.network(pretrained, trained | in_float | uncut))
    np.testing.assert_allclose(got, wanted.numpy(), atol=2e-3)


def test_other_ingredients_give_another_file(tmp_path):
    paths = set()
    for content, version in (("a", 1), ("b", 1), ("a", 2)):
        (tmp_path / "scales").write_text(content)
        paths.add(Model("m", RESNET18, "", (tmp_path / "scales",), version).path)
    assert len(paths) == 3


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
