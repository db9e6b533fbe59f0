"""The methods of a study, one a module: choices of training rows, labels and loss that all give one type of model."""
