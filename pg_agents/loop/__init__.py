"""The one loop that acts, steps and counts, for training and for playing alike."""
