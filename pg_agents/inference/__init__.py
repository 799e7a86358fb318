"""Using a model without training it: `predict`, the gradient's parts, and playing episodes."""
