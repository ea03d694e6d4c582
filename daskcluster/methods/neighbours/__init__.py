"""What the methods that work on neighbours share."""
