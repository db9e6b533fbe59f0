"""`cbm-audit demo`: drawn images, a model that learnt a shortcut, its audit and its repair."""
