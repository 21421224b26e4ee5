"""A CameraInfo message or a calibration file gives the intrinsics of the images as they are published."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from whowhere import Intrinsics, InvalidInputError
from whowhere_tools.ros.convert.camera_info import CameraInfo, Region
from whowhere_tools.sources.rig_file import read_rig

K, D = [700.0, 0, 640, 0, 700, 360, 0, 0, 1], [-0.2, 0.05, 0.001, 0.002, 0.0]
P = [650.0, 0, 640, 0, 0, 650, 360, 0, 0, 0, 1, 0]


@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize("binning", [(0, 0), (2, 2), (2, 1)])
@pytest.mark.parametrize("region", [Region(), Region(0, 90, 960, 540), Region(800, 400, 480, 320)])
def test_a_region_of_interest_and_binning_leave_each_ray_where_it_was(region, binning, rectified):
    whole = CameraInfo(1280, 720, K, D, P, "plumb_bob")
    lens = replace(whole, binning=binning, region=region).intrinsics(rectified=rectified)
    point, factors = np.array([0.5, 0.3, 2.0]), np.maximum(binning, 1)
    expected = (whole.intrinsics(rectified=rectified).project(point) - region[:2]) / factors
    assert lens.project(point) == pytest.approx(expected)
    assert (lens.width, lens.height) == tuple(((region.width or 1280), (region.height or 720)) // factors)
    assert lens.cropped == bool(region.width)


def test_a_region_that_reaches_past_the_sensor_is_refused():
    with pytest.raises(InvalidInputError, match="region of interest reaches past"):
        CameraInfo(640, 480, K, D, P, "plumb_bob", region=Region(100, 0, 640, 480)).intrinsics(
            rectified=False
        )


def lens_from(folder, name):
    (folder / "rig.yaml").write_text(f"color: {{calibration: {name}}}")
    return read_rig(folder / "rig.yaml").sections["color"].intrinsics


def ros_file(folder, model="plumb_bob", d=D, more=""):
    head = f"image_width: 1280\nimage_height: 720\ncamera_matrix: {{rows: 3, cols: 3, data: {K}}}\n"
    tail = f"distortion_coefficients: {{rows: 1, cols: 5, data: {d}}}\n{more}"
    (folder / "ost.yaml").write_text(head + f"distortion_model: {model}\n" * bool(model) + tail)
    return lens_from(folder, "ost.yaml")


def test_calibration_files_of_each_ros_release(tmp_path):
    plain = Intrinsics(1280, 720, 700, 700, 640, 360, tuple(D[:4]))
    assert ros_file(tmp_path) == ros_file(tmp_path, model="") == plain
    # Foxy and Galactic say "fisheye".
    assert (
        ros_file(tmp_path, "fisheye", D[:4])
        == ros_file(tmp_path, "equidistant", D[:4])
        == replace(plain, fisheye=True)
    )
    more = "binning_x: 2\nbinning_y: 2\nroi: {x_offset: 200, y_offset: 0, width: 720, height: 720}"
    assert ros_file(tmp_path, more=more) == Intrinsics(
        360, 360, 350, 350, 220, 180, tuple(D[:4]), cropped=True
    )
    for d, cause in ((D[:4], "may be a fisheye's"), (D[:1], "only 1 of its"), ([0.1] * 12, "thin-prism")):
        with pytest.raises(InvalidInputError, match=cause):
            ros_file(tmp_path, d=d)


@pytest.mark.parametrize("name", ["camera.yml", "camera.xml", "camera.json"])
@pytest.mark.parametrize("is_fisheye", [0, 1])
def test_calibration_files_of_opencv(tmp_path, name, is_fisheye):
    file = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
    values = {"image_width": 1280, "image_height": 720, "fisheye_model": is_fisheye}
    for key, value in (
        values | {"camera_matrix": np.reshape(K, (3, 3)), "distortion_coefficients": np.array([D[:4]]).T}
    ).items():
        file.write(key, value)
    file.release()
    assert lens_from(tmp_path, name) == Intrinsics(
        1280, 720, 700, 700, 640, 360, tuple(D[:4]), bool(is_fisheye)
    )
