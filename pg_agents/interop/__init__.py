"""All that exists only for another tool, such as Stable-Baselines3 (SB3)."""
