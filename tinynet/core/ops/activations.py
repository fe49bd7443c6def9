"""Activations that count as one op, with their derivatives."""
