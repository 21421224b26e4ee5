"""Stores the gallery, the sightings, the events and the audit records in SQLite or PostgreSQL."""
