"""The compiled parts that every agent is built from."""
