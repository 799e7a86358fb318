"""What a kernel raises. Python adds the step and the offending value."""

LARGEST_INPUT = 3.4028235e38  # An observation or a reward must fit in a float32.


class BadObservation(ValueError):
    """An observation is not finite, or is outside its discrete space."""


class BadReward(ValueError):
    """A reward is not finite."""


class DivergenceError(ValueError, FloatingPointError):
    """Training blew up. The agent keeps the weights from before the step that did it."""


class EnvNotRemakable(ValueError):
    """An agent's env cannot be made again. `cause` says why, and gives no advice."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause, advice)
        self.cause, self.advice = cause, advice

    def __str__(self) -> str:
        advice = f". {self.advice}" if self.advice else ""
        return f"the agent's env cannot be made again: {self.cause}{advice}"
