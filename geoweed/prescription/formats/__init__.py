"""One module for each family of files that a prescription is exported to."""
