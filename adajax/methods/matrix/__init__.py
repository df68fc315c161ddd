"""Metrics that couple the coordinates, and the methods made from them. docs/matrix.md explains each."""
