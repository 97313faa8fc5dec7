"""Reads tables, and gives their cells a meaning."""
