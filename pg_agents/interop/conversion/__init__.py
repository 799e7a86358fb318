"""A live model of Stable-Baselines3 or sb3-contrib, as one of our agents."""
