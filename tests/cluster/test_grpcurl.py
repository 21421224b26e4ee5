import json
import subprocess

import PIL.Image

from support.examples import examples
from support.helpers import ENROLLED


def test_the_manuals_grpcurl_examples_detect_and_identify(services, crops, drive, tmp_path):
    sightings = [(truth.box, reading) for reading, truths in drive for truth in truths if truth.box]
    _, frame = max((each for each in sightings if each[0].y1 < 470), key=lambda each: each[0].area)
    name = ENROLLED[0].name
    PIL.Image.fromarray(frame.pixels()).save(tmp_path / "photo.jpg")
    PIL.Image.fromarray(crops[name][0].rgb()).save(tmp_path / "crop.jpg", quality=95)

    (script,) = [each for each in examples("docs/reference/api.md", "sh", services) if "grpcurl" in each]
    listed, detected, identified = (
        subprocess.check_output(["sh", "-ec", command], cwd=tmp_path, text=True)
        for command in script.split("\n\n")
    )
    assert "whowhere.v1.Detector" in listed.split()
    detections = json.loads(detected)["detections"]
    assert detections["present"]
    assert detections["people"][0]["box"]["y1"] > 0
    assert json.loads(identified)["identifications"][0]["candidates"][0]["name"] == name
