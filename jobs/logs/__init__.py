"""What replicas print: storing it, showing it and making sense of it."""
