"""One folder for each method. `registry` lists them."""
