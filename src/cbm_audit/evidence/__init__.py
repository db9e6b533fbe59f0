"""Arrays about one set of images, joined by row and by concept."""
