"""`build`: from images or activations and labels to a model of faithful concepts, and its price."""
