"""What each command does, as a function. The command line calls these too."""
