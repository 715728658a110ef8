"""Where the scheduler may put a pod: its required rules, applied to recorded nodes and pods."""
