"""Limits, the cut latch, the throttle and profiles. No I/O: the clock is passed in."""
