"""Turns a site's events into alerts by a user's rules, and sends them. This is `whowhere alerts`.

`monitor.py` is the main loop. It gives events to `engine.py`, which does no I/O, and alerts to `outbox.py`.
"""
