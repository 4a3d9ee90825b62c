"""What a loadable core needs to know of a model: whether it fits, and its requantizers' settings."""
