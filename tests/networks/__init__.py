"""Networks for tests, and an evaluator of them that shares no code with the compiler."""
