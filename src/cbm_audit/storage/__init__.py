"""What we write and read back: stores, CSV files, reviews, and writes that survive a kill."""
