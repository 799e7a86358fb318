"""What connects an algorithm to environments, callbacks and files."""
