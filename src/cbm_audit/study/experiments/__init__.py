"""The experiments of a study, one a module: its settings, its protocol and its figures."""
