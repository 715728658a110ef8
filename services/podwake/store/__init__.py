"""The only code that talks SQL."""
