"""The checkpoint file, its format versions, and the migrations between them."""
