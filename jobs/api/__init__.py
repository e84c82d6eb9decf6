"""The REST API: thin views over the functions that the pages use too."""
