"""The only code that writes to the API server on behalf of a controller."""
