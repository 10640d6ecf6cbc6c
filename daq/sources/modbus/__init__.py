"""Modbus devices on a serial line or TCP: any register map, and our own control box."""
