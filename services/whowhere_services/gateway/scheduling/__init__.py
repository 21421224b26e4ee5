"""Decides when each reading is processed: as it arrives (live), or in the order of the stamps (replay)."""
