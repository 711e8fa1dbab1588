"""Operators on images with their channels last, alone or in a batch."""
