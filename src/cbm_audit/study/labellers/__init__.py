"""The kinds of labeller. Those that run a network are in `vision.labellers`."""
