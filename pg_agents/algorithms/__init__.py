"""A module for each algorithm: its settings, its update and its agent."""
