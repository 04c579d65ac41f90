"""The pickle format of all public objects, and the migration of the pickles that versions 0.1 and 0.2 wrote."""
