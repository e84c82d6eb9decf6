"""Keeps one user's load from the others: requests take turns, and heavy ones run in subprocesses."""
