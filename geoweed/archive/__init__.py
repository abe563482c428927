"""A season of flights: workflow files, running them, their catalog, and comparing dates."""
