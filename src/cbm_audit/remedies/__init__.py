"""The estimators behind each remedy. An audit tries them, and a repair and `build` apply them."""
