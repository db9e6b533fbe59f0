"""Names for unnamed units: chosen on some rows, and judged on others."""
