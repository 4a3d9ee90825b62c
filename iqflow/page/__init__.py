"""The report page, and the pictures that it shares with notebooks."""
