"""Gymnasium's and SB3's envs, and our compiled ones, as sources of steps."""
