"""Start or join the workers that a command asks for."""
