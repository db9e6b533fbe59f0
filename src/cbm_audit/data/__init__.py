"""The small types that carry rows, scores and labels between layers."""
