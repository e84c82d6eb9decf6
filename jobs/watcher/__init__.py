"""The watcher process: it copies what the clusters show into PostgreSQL."""
