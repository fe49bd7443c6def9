"""What the rest is built on: errors, windows, ops, the tape and the graph. No fast code."""
