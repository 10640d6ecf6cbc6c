"""Simulated engines, motors and the hardware around them."""
