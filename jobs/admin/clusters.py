"""Clusters, their pools, and the teams that may use them."""
