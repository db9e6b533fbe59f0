"""Vision-language models that score images for concepts (the paper's Appendix A.4), one kind a module."""
