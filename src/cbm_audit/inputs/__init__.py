"""Reading users' tables, arrays, pickles and images, and joining them."""
