"""A recording as a replaying gateway orders and places it, for tools that need no services."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from whowhere.images import Pixels
from whowhere.readings import Frame, Reading, to_request
from whowhere.results import Mode, Problem
from whowhere_services.gateway.intake import Intake
from whowhere_services.gateway.replay import Moment, Sequencer

Item = TypeVar("Item")


def without_problems(items: Iterable[Item | Problem], report: Callable[[Problem], None]) -> Iterator[Item]:
    for item in items:
        if isinstance(item, Problem):
            report(item)
        else:
            yield item


class Playback:
    """While a moment is current, `rig` holds the calibrations and poses for it."""

    def __init__(self, readings: Iterable[Reading | Problem], report: Callable[[Problem], None]) -> None:
        self._intake = Intake(Mode.REPLAY, report)
        self.rig = self._intake.rig
        self.moments = filter(None, self._play(without_problems(readings, report)))

    def pixels(self, frame: Frame) -> Pixels | None:
        """None, and a problem, if it cannot be decoded."""
        with self._intake.skipping_if_bad(frame):
            return frame.pixels()
        return None

    def _play(self, readings: Iterable[Reading]) -> Iterator[Moment]:
        sequencer = Sequencer(self._intake)
        for reading in readings:
            yield from sequencer.push(to_request(reading))
        yield from sequencer.drain()
