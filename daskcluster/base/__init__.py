"""What every method shares: checking the input, labelling rows, and saving."""
