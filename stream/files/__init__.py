"""Loading of events from JSON, delimited text and Parquet files. The entry point is `loader.load_dataset`."""
