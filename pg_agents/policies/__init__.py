"""Distributions over actions, and the scaling of observations, rewards and actions."""
