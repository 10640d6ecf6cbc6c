"""The time grid and the detection of starts and stops. No I/O: the clock is passed in."""
