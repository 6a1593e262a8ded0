"""Formats whose records have named fields: JSON, tables and Parquet."""
