"""What happens to a result once it is made: events are stored, and watchers are told."""
