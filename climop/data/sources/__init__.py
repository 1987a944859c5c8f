"""Where ingestion gets its data: local files and four services."""
