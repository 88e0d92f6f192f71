"""The words of a report: what was fitted, what was found, and what each column means."""
