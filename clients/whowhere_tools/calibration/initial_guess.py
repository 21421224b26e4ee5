"""Finds rough mounts to start from. A given mount may be wrong by any angle, so it is only one of them.

The boxes alone give the camera's tilt and height, because people are of a known size and stand on one floor.
That puts each box on the floor. A Hough transform then finds the turn, the shift and the clock offset that
bring most of these places onto the laser's people.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.ndimage import maximum_filter, uniform_filter
from scipy.optimize import least_squares

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Points
from whowhere_tools.calibration.camera_boxes import CameraBoxes
from whowhere_tools.calibration.config import CalibrationConfig
from whowhere_tools.calibration.laser_paths import LaserPaths
from whowhere_tools.calibration.measurement_model import Unknowns, height_of_plane, horizontal

# With no mount given, the camera is first taken to be level at this height, in metres.
_USUAL_HEIGHT_M = 1.0
# The fit of the tilt also starts from each of these heights (metres) with each of these pitches (radians).
_START_HEIGHTS_M, _START_PITCHES = (0.5, 1.2, 2.2), (-0.2, 0.1, 0.5)
# Where the boxes say little, height, roll and pitch stay about this near to the given ones.
_TILT_PRIOR = np.array([1.0, 0.15, 0.5])
# A box that shows neither head nor feet is placed by this width of a person, in metres.
_WIDTH_M = 0.55
_NEAREST_M, _FARTHEST_M = 0.3, 15.0
# Two peaks of the votes are separate guesses only if they are this many steps of clock or yaw apart.
_PEAK_STEPS = 3


def level_camera(boxes: CameraBoxes, given: Unknowns | None, config: CalibrationConfig) -> Unknowns:
    """Return the height, roll and pitch at which the boxes show people of usual size on one floor."""
    prior = np.array([given.z, given.roll, given.pitch] if given else [_USUAL_HEIGHT_M, 0, 0])
    boxes = boxes.thinned(config.search.boxes)

    def residuals(values: Floats) -> Floats:
        axes = Unknowns(0, 0, *values).axes
        places = places_on_floor(boxes, Unknowns(0, 0, *values), config)
        heads = values[0] + height_of_plane(boxes.tops @ axes, places) - config.stature_m
        feet = values[0] + height_of_plane(boxes.bottoms @ axes, places * (1 - config.toes_m / abs(places)))
        errors = np.nan_to_num(np.append(heads / config.noise.head_m, feet / config.noise.feet_m))
        return np.append(errors, (values - prior) / _TILT_PRIOR)

    starts = [prior, *((z, 0, pitch) for z, pitch in product(_START_HEIGHTS_M, _START_PITCHES))]
    fits = (least_squares(residuals, start, loss="soft_l1", max_nfev=15, ftol=1e-3) for start in starts)
    return Unknowns(0, 0, *min(fits, key=lambda fit: fit.cost).x.tolist())


def places_on_floor(boxes: CameraBoxes, level: Unknowns, config: CalibrationConfig) -> Points:
    """Return where each box's person stands, as x + iy from a camera with this height, roll and pitch.

    The range comes from depth, or else from the box's height, or else from its width.
    """
    axes = level.axes
    directions = np.exp(1j * np.angle(horizontal(boxes.middles @ axes)))
    top, bottom = (height_of_plane(each @ axes, directions) for each in (boxes.tops, boxes.bottoms))
    by_height = (config.stature_m - config.toes_m * bottom) / np.maximum(top - bottom, 1e-3)
    ranges = np.abs(horizontal(boxes.positions @ axes))
    for cue in (by_height, _WIDTH_M / boxes.widths):
        ranges = np.where(np.isnan(ranges), cue, ranges)
    return np.asarray(ranges.clip(_NEAREST_M, _FARTHEST_M) * directions)


def place_weights(places: Points, config: CalibrationConfig) -> Floats:
    """Return a weight for each box, which is lower where many boxes are at one place."""
    _, cells, counts = np.unique(np.round(places / config.place_m), return_inverse=True, return_counts=True)
    return np.minimum(config.boxes_per_place / counts[cells], 1)


def guesses(
    boxes: CameraBoxes, paths: LaserPaths, level: Unknowns, centre: complex, config: CalibrationConfig
) -> Iterator[Unknowns]:
    """Yield the likeliest mounts around the point `centre` of the base frame, best first."""
    search = config.search
    boxes = boxes.thinned(search.boxes)
    places = places_on_floor(boxes, level, config)
    weights = place_weights(places, config)
    yaws = np.radians(np.arange(0, 360, search.yaw_step_deg))
    clock_steps = round(search.clock_reach_s / search.clock_step_s)
    clocks_s = np.arange(-clock_steps, clock_steps + 1) * search.clock_step_s
    side = 2 * round(search.reach_m / search.cell_m) + 1
    corner = centre - side * search.cell_m / 2 * (1 + 1j)
    shape = len(yaws), side, side

    votes = np.zeros((len(clocks_s), *shape))
    for index, clock_s in enumerate(clocks_s):
        people = paths.at(boxes.times_s + clock_s)
        rows, columns = np.nonzero(np.isfinite(people))
        # For each yaw, a box and a person vote for the place from which the camera would see them as one.
        cells = (people[rows, columns] - np.exp(1j * yaws)[:, None] * places[rows] - corner) / search.cell_m
        x, y = np.floor(cells.real).astype(int), np.floor(cells.imag).astype(int)
        turn, pair = np.nonzero((x >= 0) & (x < side) & (y >= 0) & (y < side))
        flat = np.ravel_multi_index((turn, x[turn, pair], y[turn, pair]), shape)
        votes[index] = np.bincount(flat, weights[rows[pair]], votes[index].size).reshape(shape)
    votes += 9 * uniform_filter(votes, (1, 1, 3, 3), mode="constant")

    best = votes.max(axis=(2, 3))
    is_peak = best == maximum_filter(best, 2 * _PEAK_STEPS + 1, mode=("nearest", "wrap"))
    for peak in np.argsort(-best * is_peak, axis=None)[: search.guesses]:
        clock, turn = np.unravel_index(peak, best.shape)
        x, y = np.unravel_index(votes[clock, turn].argmax(), (side, side))
        place = corner + complex(x + 0.5, y + 0.5) * search.cell_m
        yield level._replace(
            x=place.real, y=place.imag, yaw=float(yaws[turn]), clock_s=float(clocks_s[clock])
        )
