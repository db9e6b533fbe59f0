"""The study config. docs/config.md describes every key."""
