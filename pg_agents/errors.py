"""What a kernel raises. Python adds the step and the offending value."""

LARGEST_INPUT = 3.4028235e38  # An observation or a reward must fit in a float32.


class BadObservation(ValueError):
    """An observation is not finite, or is outside its discrete space."""


class BadReward(ValueError):
    """A reward is not finite."""


class DivergenceError(ValueError, FloatingPointError):
    """Training blew up. The agent keeps the weights from before the step that did it."""
