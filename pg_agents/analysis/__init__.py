"""Measuring agents: by sampling, exactly, and against each other."""
