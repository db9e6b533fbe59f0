"""The per-concept audit: checks measure, and verdicts judge what they found."""
