"""Joins the stages from a checked model and a table to a verified fitted model."""
