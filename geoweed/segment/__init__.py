"""Splitting an image into regions, and merging them again."""
