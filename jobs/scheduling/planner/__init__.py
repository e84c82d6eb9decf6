"""Decides who runs next, and where: a snapshot in, decisions with reasons out. Start reading at `planning`."""
