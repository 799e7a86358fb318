"""From an env to an update: spaces, sources of steps, experience and the one loop."""
