"""The graph of steps: a run's training, and whatever has to be made before it. Each kind of step is a file."""
