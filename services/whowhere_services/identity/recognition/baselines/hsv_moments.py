"""Cielniak and Duckett's descriptor: the mean and variance of H, S and V in head, torso and legs."""

import cv2
import numpy as np

from whowhere.images import Rgb
from whowhere_services.identity.recognition.descriptor import Vectors

# Stored with each outfit. Any change to `describe` needs a new version, since no image is kept.
NAME = "hsv-moments"
VERSION = 1
LENGTH = 18

# One size for all, so that a near person's variance is not larger merely by finer detail.
_WIDTH, _HEIGHT = 24, 96
_PART_ENDS = (_HEIGHT * 1 // 6, _HEIGHT * 3 // 6)


def describe(crop: Rgb) -> Vectors:
    """For each body part, the means and then the variances of H, S and V, each channel from 0 to 1."""
    # The sides of a person's box are mostly background.
    margin = crop.shape[1] // 4
    small = cv2.resize(
        crop[:, margin : crop.shape[1] - margin], (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA
    )
    hsv = cv2.cvtColor(small, cv2.COLOR_RGB2HSV_FULL)
    moments = [cv2.meanStdDev(part) for part in np.split(hsv, _PART_ENDS)]
    return np.array([(mean / 255, (deviation / 255) ** 2) for mean, deviation in moments], np.float32).ravel()
