"""Measurements of pixels and regions. Arrays in, arrays out."""
