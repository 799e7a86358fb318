"""``python -m pg_agents`` is ``pg-agents``."""

from pg_agents.cli import main

if __name__ == "__main__":
    main()
