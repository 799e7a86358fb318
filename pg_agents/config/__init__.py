"""Settings: how they are declared, checked and shown as keywords."""
