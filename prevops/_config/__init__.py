"""A monitor's YAML file, as checked and frozen settings."""
