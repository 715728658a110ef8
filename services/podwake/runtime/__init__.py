"""The one consumer loop that every service runs on."""
