"""One module per tool: its command, and a pure parser of its output."""
