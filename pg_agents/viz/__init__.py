"""The pygame viewer, recordings and plots. They need the ``viz`` extra."""
