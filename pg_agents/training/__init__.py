"""What an update works with: its stream of steps, the stored ones, and the trainer."""
