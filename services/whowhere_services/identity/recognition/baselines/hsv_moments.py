"""Computes Cielniak and Duckett's features: the mean and variance of H, S and V in head, torso and legs."""

import cv2
import numpy as np

from whowhere.images import Rgb
from whowhere_services.identity.recognition.descriptor import Vectors

# Each outfit records these. Any change to `describe` needs a new version, since no image is kept.
NAME = "hsv-moments"
VERSION = 1
LENGTH = 18

# Every crop is resized to this, since a near person's finer detail would otherwise raise the variances.
_WIDTH, _HEIGHT = 24, 96
# The head is the top sixth, the torso the next two sixths, and the legs the lower half.
_PART_ENDS = (_HEIGHT * 1 // 6, _HEIGHT * 3 // 6)


def describe(crop: Rgb) -> Vectors:
    """Return 18 features: for each body part, the means and then the variances of H, S and V.

    Each channel is scaled to lie from 0 to 1.
    """
    # The sides of a person's box are mostly background.
    margin = crop.shape[1] // 4
    small = cv2.resize(
        crop[:, margin : crop.shape[1] - margin], (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA
    )
    hsv = cv2.cvtColor(small, cv2.COLOR_RGB2HSV_FULL)
    moments = [cv2.meanStdDev(part) for part in np.split(hsv, _PART_ENDS)]
    return np.array([(mean / 255, (deviation / 255) ** 2) for mean, deviation in moments], np.float32).ravel()
