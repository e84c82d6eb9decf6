"""The pages: thin views over the functions that the API calls too."""
