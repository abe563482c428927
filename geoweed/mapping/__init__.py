"""Running the method over a whole mosaic, tile by tile."""
