"""The control box's Modbus protocol."""
