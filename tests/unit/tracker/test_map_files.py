"""Tests that maps are read as map_saver writes them, and after people have moved them."""

import numpy as np
import PIL.Image
import pytest

from whowhere import InvalidInputError
from whowhere_services.runtime.map_files import read_map

# These are map_saver's shades for an occupied, an unknown and a free cell.
SHADES = np.array([[0, 205, 254]], "u1")
OCCUPIED, FREE = [[True, False, False]], [[False, False, True]]


def saved(folder, image, yaw="0.000000", more=""):
    path = folder / "floor.yaml"
    thresholds = "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    path.write_text(f"image: {image}\nresolution: 0.050000\norigin: [-1.5, 2.0, {yaw}]\n{thresholds}{more}\n")
    return path


@pytest.mark.parametrize(
    ("written", "file"),
    [
        ("lab.pgm", "lab.pgm"),
        ("maps/lab.pgm", "lab.pgm"),
        ("/gone/maps/lab.pgm", "lab.pgm"),
        ("C:\\maps\\lab.pgm", "lab.pgm"),
        ("map.pgm", "floor.pgm"),
    ],
)
def test_the_image_is_found_beside_a_map_that_was_moved_or_renamed(tmp_path, written, file):
    PIL.Image.fromarray(SHADES).save(tmp_path / file)
    grid = read_map(saved(tmp_path, written))
    assert (grid.is_occupied.tolist(), grid.is_free.tolist()) == (OCCUPIED, FREE)


def test_the_image_that_a_map_names_wins_over_one_beside_it(tmp_path):
    (tmp_path / "maps").mkdir()
    PIL.Image.fromarray(SHADES).save(tmp_path / "maps/floor.pgm")
    PIL.Image.fromarray(255 - SHADES).save(tmp_path / "floor.pgm")
    assert read_map(saved(tmp_path, "maps/floor.pgm")).is_occupied.tolist() == OCCUPIED


@pytest.mark.parametrize("yaw", ["nan", "-nan", ".nan"])
def test_a_yaw_that_is_not_a_number_is_zero(tmp_path, yaw):
    PIL.Image.fromarray(SHADES).save(tmp_path / "floor.pgm")
    assert read_map(saved(tmp_path, "floor.pgm", yaw)).origin == (-1.5, 2.0, 0.0)


@pytest.mark.parametrize(
    ("pixels", "more"),
    [
        (np.array([[1000, 52685, 65278]], "u2"), ""),
        (np.array([[[0, 255], [0, 0], [255, 255]]], "u1"), "mode: Scale"),
        (np.array([[100, 255, 0]], "u1"), "mode: raw"),
    ],
)
def test_deep_transparent_and_raw_images_give_the_same_cells(tmp_path, pixels, more):
    PIL.Image.fromarray(pixels).save(tmp_path / "floor.png")
    grid = read_map(saved(tmp_path, "floor.png", more=more))
    assert (grid.is_occupied.tolist(), grid.is_free.tolist()) == (OCCUPIED, FREE)


def test_a_missing_image_is_named(tmp_path):
    with pytest.raises(InvalidInputError, match=r"image cannot be read.*maps/lab\.pgm"):
        read_map(saved(tmp_path, "maps/lab.pgm"))
