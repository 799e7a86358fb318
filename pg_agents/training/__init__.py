"""Training: the trainer, an algorithm's base class, and the steps that it stores."""
