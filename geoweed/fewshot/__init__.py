"""Naming species from a few pictures of each (Argüeso et al. 2020)."""
