"""A narrated run on a throwaway cluster."""
