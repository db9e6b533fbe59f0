"""The one type of concept model, and importers of other tools' models."""
