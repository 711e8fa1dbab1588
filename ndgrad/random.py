"""Seeding and sampling."""
