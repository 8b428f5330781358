"""Datasets from tables with a row for each step: CSV, TSV, Parquet and DataFrames. pandas reads them."""
