"""What we write: run stores, tables of labels, converted data and checkpoints."""
