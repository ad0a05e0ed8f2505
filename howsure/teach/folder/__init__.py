"""The folder of photos: what it holds, how `train` would read it, and the changes that can be made and undone."""
