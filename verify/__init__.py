"""`airlock verify`, the containment suite. docs/security.md says what it checks."""
