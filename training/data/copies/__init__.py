"""Telling copies, near-duplicates and scenes from hashes and thumbnails. These functions read no file."""
