"""What a fit aims at, and the targets that data sets give."""
