"""The consumer loop: owning partitions, reading them, deciding and committing."""
