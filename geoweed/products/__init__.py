"""The result folder: writing its files, and reading them."""
