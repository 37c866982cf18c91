"""One file for each section of the report, with its figures and the words that explain them."""
