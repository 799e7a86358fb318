"""`FunctionEnv`: a user's plain functions as an env that runs in the compiled loop."""
