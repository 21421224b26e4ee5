"""The four services, and the runtime that they share."""

NAMES = ("gateway", "tracker", "detector", "identity")
