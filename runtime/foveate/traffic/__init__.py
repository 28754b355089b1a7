"""A roadside unit: tracking, counting lines, speed, storage and publishing."""
