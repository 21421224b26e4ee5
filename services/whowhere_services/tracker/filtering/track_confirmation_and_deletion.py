"""Decides from the existence probability which tracks are reported, and deletes those that have ended.

A tentative track is confirmed, and gets the next number, when its log-odds rise above one threshold. It loses
that number for good when they fall below a lower one, but keeps its row. A row is deleted when no sensor has
hit it for some time, or when another row has taken over the same person.
"""

from collections.abc import Iterator

import numpy as np

from whowhere_services.common.pose2d import Indices
from whowhere_services.tracker.config.filtering import LifecycleConfig
from whowhere_services.tracker.filtering.track_table import Step, TrackTable


def delete_expired(table: TrackTable, now_s: float, config: LifecycleConfig) -> None:
    """Delete the tracks that have coasted for too long."""
    limits_s = np.where(table.numbers, config.max_coast_s, config.max_tentative_coast_s)
    table.keep(now_s - table.last_hit_s <= limits_s)


def confirm_and_delete(
    table: TrackTable, step: Step, numbers: Iterator[int], config: LifecycleConfig
) -> Indices:
    """Give and take away numbers after a sensor's reading, and delete duplicate tracks.

    Returns the track numbers by the rows that the table had before, so that an assignment can index them.
    """
    table.log_odds = np.minimum(np.maximum(table.log_odds, config.min_log_odds), config.max_log_odds)
    table.numbers[table.log_odds < config.drop_log_odds] = 0

    is_hit = table.hit_by(step.sensor)
    is_likely = is_hit & (table.log_odds > config.confirm_log_odds)
    missed = ((table.numbers > 0) & ~is_hit).nonzero()[0]
    duplicates = _merge_duplicates(table, step, missed, is_likely.nonzero()[0], config) if len(missed) else []

    for row in (is_likely & (table.numbers == 0)).nonzero()[0]:
        confirmed = table.positions[is_hit & (table.numbers > 0)]
        if np.abs(confirmed - table.positions[row]).min(initial=np.inf) > config.same_person_m:
            table.numbers[row] = next(numbers)

    numbers_by_old_row = table.numbers
    if duplicates:
        is_kept = np.ones(len(table), bool)
        is_kept[duplicates] = False
        table.keep(is_kept)
    return numbers_by_old_row


def _merge_duplicates(
    table: TrackTable, step: Step, missed: Indices, successors: Indices, config: LifecycleConfig
) -> list[int]:
    """Merge each confirmed track that was missed into a successor that was hit, if they are one person.

    A successor is a tentative track within the missed track's reach, or a confirmed one on the same spot.
    The nearest pairs are merged first. Returns the missed rows that were merged, and must be deleted.
    """
    distances = np.abs(table.positions[missed, None] - table.positions[successors])
    # The reach of a track that no sensor sees grows with the uncertainty of its position.
    reaches = config.same_person_m + table.position_std(missed) * ~table.seen[missed]
    reaches = np.minimum(reaches, config.max_reacquire_m)[:, None]
    pairs = (distances < np.where(table.numbers[successors], config.same_person_m, reaches)).nonzero()
    merged: dict[int, int] = {}
    for pair in distances[pairs].argsort():
        old, new = int(missed[pairs[0][pair]]), int(successors[pairs[1][pair]])
        if old in merged or new in merged.values() or _are_two_people(table, step, old, new, config):
            continue
        merged[old] = new
        _inherit(table, old, new)
    return list(merged)


def _are_two_people(table: TrackTable, step: Step, old: int, new: int, config: LifecycleConfig) -> bool:
    """Return whether two nearby tracks were seen side by side, or move differently."""
    if not table.numbers[new]:
        return bool(table.sensor_hit_s[old, step.sensor] > table.birth_s[new] + config.max_overlap_s)
    both_hit_s = np.minimum(table.sensor_hit_s[old], table.sensor_hit_s[new]).max()
    if both_hit_s > step.now_s - config.seen_together_s:
        return True
    return bool(abs(table.velocities[old] - table.velocities[new]) > config.distinct_speed_mps)


def _inherit(table: TrackTable, old: int, new: int) -> None:
    """Give the new row the older of the two numbers, and all the evidence in the old row's favour."""
    table.seen_by[new] |= table.seen_by[old]
    table.numbers[new] = min(table.numbers[old], table.numbers[new] or table.numbers[old])
    for column in (
        table.log_odds,
        table.sensor_hit_s,
        table.last_camera_hit_s,
        table.has_moved,
        table.camera_confirmed,
    ):
        column[new] = np.maximum(column[old], column[new])
