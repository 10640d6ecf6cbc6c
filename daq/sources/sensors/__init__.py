"""The sensors of a motor bench on a Raspberry Pi, and its ESC."""
