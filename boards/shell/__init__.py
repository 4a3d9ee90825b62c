"""The hardware around a core on a board: clocks, the serial link, the self-test and the LEDs."""
