"""From files to the pixels that a network sees."""
