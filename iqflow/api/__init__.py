"""The public functions, one to a module, and what they share."""
