"""Register-level models of the motor sensors, for the real drivers to run against."""
