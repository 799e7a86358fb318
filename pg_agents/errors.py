"""The package's exceptions."""

LARGEST_INPUT = 3.4028235e38  # An observation or a reward must fit in a float32.


class DivergenceError(ValueError, FloatingPointError):
    """Training blew up. The agent keeps the weights from before the step that did it."""


class CheckpointError(ValueError):
    """A file cannot be loaded as an agent. The message names the file and the cause."""


class NoEnvironment(RuntimeError, ValueError, AttributeError):
    """The agent has not met an env yet, so it has no spaces and no weights."""


class NoCritic(ValueError, AttributeError):
    """The agent has no critic."""


class UnknownKeyword(TypeError, ValueError):
    """A keyword that is misspelt or unsupported."""


class EnvNotRemakable(ValueError):
    """An agent's env cannot be made again. `cause` says why, and gives no advice."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause, advice)
        self.cause, self.advice = cause, advice

    def __str__(self) -> str:
        advice = f". {self.advice}" if self.advice else ""
        return f"the agent's env cannot be made again: {self.cause}{advice}"


class Fault(Exception):
    """What a kernel raises. Python adds the step and the value, and raises one of the above.

    Users never see one, so it cannot be confused with an error that passes through from their code.
    """


class BadObservation(Fault):
    """An observation is not finite, or is outside its discrete space."""


class BadMask(BadObservation):
    """An action mask cannot be used. A second argument is its env, where that is known."""


class BadReward(Fault):
    """A reward is not finite."""


class Diverged(Fault):
    """Weights, or what a policy makes of them, have blown up."""
