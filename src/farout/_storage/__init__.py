"""Saved files: what is fitted, its indexes and labels, and the envelope round them."""
