"""From a result to where to spray, and on to files that machines read."""
