"""How processes and requests take turns: locks in PostgreSQL, wake-ups and counters in Redis, and semaphores."""
