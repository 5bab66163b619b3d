"""Batches in a database table, through SQLAlchemy."""

from prevops._batches.extras import need

need("sqlalchemy", extra="sql", purpose="A database source")
