"""Defines the Prometheus metrics that all services share.

Label values are fixed in the code and never come from a caller, so the number of series is bounded.
"""

from prometheus_client import Counter, Gauge, Histogram

# These are the upper edges of the histograms' buckets, in seconds.
_BUCKETS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

INFO = Gauge("whowhere_info", "Always 1. It says which service a target is.", ["service"])
CALLS = Counter("whowhere_calls", "Finished calls.", ["method", "status"])
OPEN_CALLS = Gauge("whowhere_open_calls", "Calls and streams in progress.", ["method"])
CALL_SECONDS = Histogram(
    "whowhere_call_seconds", "Time to answer a single call.", ["method"], buckets=_BUCKETS_S
)
STAGE_SECONDS = Histogram(
    "whowhere_stage_seconds", "Time for one reading in a stage.", ["stage"], buckets=_BUCKETS_S
)
READINGS = Counter("whowhere_readings", "Readings that came in on streams.", ["kind"])
RESULTS = Counter("whowhere_results", "Results made for streams.")
DROPS = Counter("whowhere_drops", "Readings and results that were not used.", ["kind", "reason"])
