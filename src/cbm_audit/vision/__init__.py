"""Networks that turn images into arrays. The only layer that imports torch."""
