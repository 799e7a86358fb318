"""The agents: a base class, then one module per algorithm."""
