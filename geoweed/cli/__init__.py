"""The command line: parsing, printing and exit codes, and no logic of its own."""
