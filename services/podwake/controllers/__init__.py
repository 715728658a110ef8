"""The controllers. They decide, and return effects for the runtime to carry out. No I/O."""
