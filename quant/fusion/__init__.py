"""Merges stages of one operation into the modules that the hardware builds."""
