"""One stream's tracking: detect, filter, report."""

from whowhere.errors import InvalidInputError
from whowhere.geometry import Box
from whowhere.results import Motion, Track, Tracks
from whowhere.tracker import ImageBoxes, PlacedScan
from whowhere_services.tracker import minima
from whowhere_services.tracker.filters import Measurement, Target, Targets

_PERSON_HEIGHT_M = 1.7


class Tracking:
    def __init__(self) -> None:
        self._targets = Targets()
        self._frame = ""

    def restart(self) -> None:
        self._targets.forget()

    def step(self, reading: PlacedScan | ImageBoxes) -> Tracks:
        if reading.frame != self._frame:
            self._frame = reading.frame
            self.restart()
        last = self._targets.stamp_ns
        if last is not None and reading.stamp_ns < last:
            raise InvalidInputError(
                f"it is {(last - reading.stamp_ns) / 1e9:.3f} s older than the one before"
            )
        if isinstance(reading, PlacedScan):
            people = reading.laser.apply(minima.find_people(reading.scan))
            measurements, report = [Measurement(x, y) for x, y, _ in people.tolist()], _on_the_floor
        else:
            measurements, report = [_measured(box) for box in reading.boxes], _in_the_image
        targets = self._targets.step(reading.stamp_ns, measurements)
        return Tracks(reading.stamp_ns, self._frame, tuple(map(report, targets)))


def _measured(box: Box) -> Measurement:
    x, y = (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2
    return Measurement(x, y, box.height / _PERSON_HEIGHT_M, (box.width, box.height))


def _on_the_floor(target: Target) -> Track:
    x, y, vx, vy = target.filter.x.tolist()
    return Track(target.number, target.seen, Motion(x, y, vx, vy, target.filter.P))


def _in_the_image(target: Target) -> Track:
    # A box that was seen is given as found: crops are cut from it, and the filter's centre lags.
    x, y = (target.last.x, target.last.y) if target.seen else target.filter.x[:2].tolist()
    width, height = target.last.size
    return Track(
        target.number, target.seen, box=Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    )
