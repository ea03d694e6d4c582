"""The search for thousands of clusters: split the rows, solve each group, and mend the seams."""

MANY = 1000  # clusters
