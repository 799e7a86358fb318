"""Families of tasks with a known optimum. Each task is drawn from a seed, so none can be fitted."""

from benchmarks.families.bandit import Bandit
from benchmarks.families.linear import LinearSystem
from benchmarks.families.mdp import FiniteMDP
from benchmarks.families.stock import Stock

FAMILIES = {"MDPs": FiniteMDP, "linear systems": LinearSystem, "stock": Stock, "bandits": Bandit}
