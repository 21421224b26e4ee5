"""A model can be a pinned ONNX file with no builder. A local folder stands in for the hub."""

import hashlib

import numpy as np
import pytest

from whowhere import InvalidInputError, UnavailableError
from whowhere_services.runtime.models import fetch as fetching
from whowhere_services.runtime.models.onnx_graph import INPUT, Graph
from whowhere_services.runtime.models.registry import FOLDER_VARIABLE, Model, OnnxRuntime, Source


def network_that_subtracts(grey):
    graph = Graph()
    return graph.model([graph.centred(grey)]).SerializeToString()


PINNED, OTHER = network_that_subtracts(100), network_that_subtracts(50)
SHA256 = hashlib.sha256(PINNED).hexdigest()
MODEL = Model("tiny", Source("maker/networks", "abc123", SHA256, "MIT", file="onnx/tiny_v1.onnx"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "models"))
    (tmp_path / "models").mkdir()
    return tmp_path / "models"


@pytest.fixture(autouse=True)
def file_on_hub(tmp_path, monkeypatch):
    """Return the path from which the pinned file is downloaded. Nothing is there at first."""

    def download(repository, file, revision):
        return str((tmp_path / repository / revision / file).resolve(strict=True))

    monkeypatch.setattr(fetching, "hf_hub_download", download)
    (tmp_path / "maker/networks/abc123/onnx").mkdir(parents=True)
    return tmp_path / "maker/networks/abc123/onnx/tiny_v1.onnx"


def output():
    (planes,) = OnnxRuntime().load(MODEL).run(None, {INPUT: np.full((1, 1, 1, 3), 130, "u1")})
    return planes.ravel().tolist()


def test_it_is_fetched_unchanged_and_keeps_its_own_name(folder, file_on_hub):
    file_on_hub.write_bytes(PINNED)
    fetching.fetch(MODEL)
    assert (folder / "tiny_v1.onnx").read_bytes() == PINNED
    assert (MODEL.digest, output()) == (SHA256, [30] * 3)


def test_a_copy_in_the_folder_is_used_with_no_fetch(folder):
    (folder / "tiny_v1.onnx").write_bytes(PINNED)
    assert output() == [30] * 3


def test_without_the_hub_it_says_what_to_put_where(folder):
    with pytest.raises(UnavailableError, match=f"resolve/abc123/onnx/tiny_v1.onnx as {folder}/tiny_v1.onnx"):
        fetching.fetch(MODEL)


def test_a_download_with_another_hash_is_not_kept(file_on_hub):
    file_on_hub.write_bytes(OTHER)
    with pytest.raises(InvalidInputError, match=f"whose SHA-256 is {SHA256}"):
        fetching.fetch(MODEL)
    assert not MODEL.path.exists()


def test_another_network_under_its_name_is_not_loaded(folder):
    (folder / "tiny_v1.onnx").write_bytes(OTHER)
    with pytest.raises(UnavailableError, match=f"whose SHA-256 is {SHA256}: delete it"):
        output()
