"""vecatari behind the interfaces of RL libraries. Each module imports its own library, which is an optional extra."""
