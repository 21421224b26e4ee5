"""Rebuilds ImageMagick's outputs: python tests/data/imagemagick/rebuild.py /usr/bin/convert

Each file holds one transform of the generated images, one below the other.
"""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np

from whowhere_services.detector.baselines.multiclassifier.transforms import TRANSFORMS


def images():
    rng = np.random.default_rng(0)
    y, x = np.indices((24, 32))
    figure = 40 + 4 * x + 2 * y + rng.normal(0, 6, x.shape)
    figure[(x - 12) ** 2 + (y - 6) ** 2 < 10] = 230
    figure[9:22, 9:16] = 20
    framed = np.pad(rng.normal(120, 25, (17, 20)), ((2, 5), (7, 5)))
    faint = cv2.resize(rng.uniform(90, 130, (4, 5)), (32, 24))
    return [
        each.clip(0, 255).astype("u1") for each in (rng.uniform(-20, 275, x.shape), figure, framed, faint)
    ]


def converted(convert, image, options):
    command = [convert, "pgm:-", *options.split(), "-depth", "16", "pgm:-"]
    done = subprocess.run(
        command, input=cv2.imencode(".pgm", image)[1].tobytes(), capture_output=True, check=True
    )
    return np.rint(cv2.imdecode(np.frombuffer(done.stdout, "u1"), cv2.IMREAD_UNCHANGED) / 257).astype("u1")


if __name__ == "__main__":
    folder, convert = Path(__file__).parent, sys.argv[1]
    version = subprocess.run([convert, "-version"], capture_output=True, text=True, check=True).stdout
    (folder / "version.txt").write_text(version.splitlines()[0] + "\n")
    for name, transform in TRANSFORMS.items():
        outputs = [converted(convert, image, transform.imagemagick) for image in images()]
        cv2.imwrite(str(folder / f"{name}.png"), np.vstack(outputs))
