"""Boards, and synthesis and routing for them."""
