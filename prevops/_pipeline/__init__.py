"""The one sequence of steps, used by the flows and the CLI alike."""
