"""How parallel each stage is, and the cycles, buffers and resources that follow. No Amaranth here."""
