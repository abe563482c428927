"""Support vector machines: fitting them, and running them fast."""
