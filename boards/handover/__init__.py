"""The files that go with a core into somebody else's design."""
