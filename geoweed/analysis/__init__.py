"""Texture and unsupervised segmentation of whole rasters."""
