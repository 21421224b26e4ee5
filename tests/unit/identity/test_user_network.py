"""A user's own ONNX network names people, and a file that is no such network is refused with the cause."""

import numpy as np
import pytest
from onnx import TensorProto

from support.gallery import BLUE, GREEN, named, serving_here, views
from support.recognition import saved_network
from whowhere import InvalidInputError, UnavailableError
from whowhere_services.identity.recognition import Recogniser


def test_people_are_named_with_it_and_not_called_strangers_without_it(tmp_path):
    gallery, network = tmp_path / "gallery.db", saved_network(tmp_path / "stripes.onnx")
    with serving_here(gallery, network=network) as client:
        client.enroll("green", views(GREEN))
        client.enroll("blue", views(BLUE))
        assert named(client, GREEN, BLUE, (220, 30, 40)) == ["green", "blue", None]
        assert {(each.descriptor, each.dimensions) for each in client.export_outfits()} == {("network", 24)}

    for other in (None, saved_network(tmp_path / "other.onnx", stripes=4)):
        with serving_here(gallery, network=other) as client:
            with pytest.raises(UnavailableError, match=r"set identity\.network to that file"):
                named(client, GREEN)
            assert [each.name for each in client.people()] == ["blue", "green"]

    with serving_here(gallery) as client:
        client.enroll("green", views(GREEN))
        client.enroll("blue", views(BLUE))
        assert named(client, GREEN, BLUE) == ["green", "blue"]


@pytest.mark.parametrize("export", [{"shape": (16, 3, 64, 32)}, {"kind": TensorProto.FLOAT16}])
def test_a_fixed_batch_and_half_precision_give_the_same_vectors(tmp_path, export):
    usual, other = (
        Recogniser(network=saved_network(tmp_path / "stripes.onnx", **options)).describe(views(GREEN, 2))
        for options in ({}, export)
    )
    np.testing.assert_allclose(other, usual, atol=0.02)


@pytest.mark.parametrize(
    ("export", "cause"),
    [
        ({"shape": (1, 64, 64, 32)}, "its one input must hold floats"),
        ({"last": "Identity"}, r"its first output has shape \(1, 3, 8, 1\)"),
        ({"last": "Log"}, "not finite"),
        ({"last": "HardSigmoid", "alpha": 0.01}, "nearly the same vector"),
    ],
)
def test_another_kind_of_network_is_refused(tmp_path, export, cause):
    with pytest.raises(InvalidInputError, match=cause):
        Recogniser(network=saved_network(tmp_path / "other.onnx", **export))


def test_a_file_that_is_not_onnx_is_refused(tmp_path):
    (tmp_path / "osnet.pth").write_bytes(b"PK\x03\x04")
    with pytest.raises(InvalidInputError, match="cannot be loaded as ONNX"):
        Recogniser(network=tmp_path / "osnet.pth")
