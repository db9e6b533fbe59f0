"""Backbones, one kind a module. Each takes its architecture and preprocessing from the weights' own config."""
