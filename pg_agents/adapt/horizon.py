"""How far ahead it is worth looking, where only a time limit ends the episodes."""

from pg_agents.jit.struct import Struct

SHARE = 1 / 3  # Of the longest episode. A reward at its very end still counts for 5% at its start.
SHORTEST = 20


class Horizon(Struct):
    """With no true ending, a critic only builds on its own guesses, and multiplies their errors.

    Attributes:
        longest: The most steps that an episode has had.
        anchored: Some episode has terminated, and so shown the critic a true value.
    """

    longest: int
    anchored: bool

    def note(self, length: int, terminated: bool) -> None:
        if length > self.longest:
            self.longest = length
        if terminated:
            self.anchored = True

    def fitted(self, gamma: float) -> float:
        """`gamma`, or less, so that 1 / (1 - gamma) is well within what an episode can last."""
        steps = SHARE * self.longest
        most = 1.0 - 1.0 / (steps if steps > SHORTEST else SHORTEST)
        return gamma if self.anchored or self.longest == 0 or gamma < most else most
