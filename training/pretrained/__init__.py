"""Fitting a head on a frozen, pretrained backbone."""
