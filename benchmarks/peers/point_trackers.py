"""Runs Norfair or Stone Soup on the positions in a file, and prints its CPU seconds for each step as JSON.

It runs in the peers' environment: point_trackers.py PEER INPUTS.npy
"""

import json
import sys
import time
from datetime import datetime, timedelta

import numpy as np

STEP_S, NOISE_M = 0.1, 0.05


def norfair():
    from norfair import Detection, Tracker

    # Its vectorised distance and its optimised filter: the fastest that it offers.
    tracker = Tracker("euclidean", distance_threshold=0.6, hit_counter_max=15, initialization_delay=2)
    return lambda places: len(tracker.update([Detection(place[None]) for place in places]))


def stonesoup():
    from stonesoup.dataassociator.neighbour import GNNWith2DAssignment
    from stonesoup.hypothesiser.distance import DistanceHypothesiser
    from stonesoup.initiator.simple import SimpleMeasurementInitiator
    from stonesoup.measures import Mahalanobis
    from stonesoup.models.measurement.linear import LinearGaussian
    from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
    from stonesoup.predictor.kalman import KalmanPredictor
    from stonesoup.types.detection import Detection
    from stonesoup.types.state import GaussianState
    from stonesoup.updater.kalman import KalmanUpdater

    sensor = LinearGaussian(4, (0, 2), NOISE_M**2 * np.eye(2))
    updater = KalmanUpdater(sensor)
    predictor = KalmanPredictor(CombinedLinearGaussianTransitionModel([ConstantVelocity(0.8)] * 2))
    associator = GNNWith2DAssignment(DistanceHypothesiser(predictor, updater, Mahalanobis(), 5))
    initiator = SimpleMeasurementInitiator(GaussianState(np.zeros((4, 1)), np.eye(4)), sensor)
    tracks, clock = set(), [datetime(2000, 1, 1)]

    def step(places):
        clock[0] += timedelta(seconds=STEP_S)
        spare = {Detection(place, timestamp=clock[0], measurement_model=sensor) for place in places}
        for track, hypothesis in associator.associate(tracks, spare, clock[0]).items():
            track.append(updater.update(hypothesis) if hypothesis else hypothesis.prediction)
            spare.discard(hypothesis.measurement)
        tracks.update(initiator.initiate(spare, clock[0]))
        return len(tracks)

    return step


def main():
    step = {"norfair": norfair, "stonesoup": stonesoup}[sys.argv[1]]()
    seconds, counts = [], []
    for item in np.load(sys.argv[2]):
        start = time.process_time()
        counts.append(step(item))
        seconds.append(time.process_time() - start)
    print(json.dumps({"seconds": seconds, "counts": counts}))


if __name__ == "__main__":
    main()
