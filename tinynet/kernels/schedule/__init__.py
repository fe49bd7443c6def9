"""Kernel calls as data: their arguments, their order, their memory, and their threads."""
