"""Records, selectors, the view and its indexes. No I/O."""
