"""Layers, networks and optimisers."""
