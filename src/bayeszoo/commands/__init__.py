"""What the command line does, which needs pandas and PyMC."""
