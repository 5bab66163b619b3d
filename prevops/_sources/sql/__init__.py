"""Batches in a database table, through SQLAlchemy."""
