"""How far ahead it is worth looking, where a time limit ends the episodes."""

from pg_agents.jit.struct import Struct

SHARE = 1 / 3  # Of the longest episode. A reward at its very end still counts for 5% at its start.
SHORTEST = 20


class Horizon(Struct):
    """Beyond a time limit a critic only builds on its own guesses, and multiplies their errors.

    Attributes:
        longest: The most steps that an episode has had.
        limited: Some episode has been truncated.
    """

    longest: int
    limited: bool

    def note(self, length: int, truncated: bool) -> None:
        if length > self.longest:
            self.longest = length
        if truncated:
            self.limited = True

    def fitted(self, gamma: float) -> float:
        """`gamma`, or less, so that 1 / (1 - gamma) is well within what an episode can last."""
        steps = SHARE * self.longest
        most = 1.0 - 1.0 / (steps if steps > SHORTEST else SHORTEST)
        return most if self.limited and most < gamma else gamma
