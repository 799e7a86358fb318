"""All that an agent learns, put together for its spaces and settings."""
