"""Inspection: a memory of the patches of good parts, and how far a new photo lies from it."""
