"""Statistics: functions of arrays."""
