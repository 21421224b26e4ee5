"""The identity service, which recognises people and stores the gallery, sightings and events."""
