"""One reader a format. Each gives a `Sheet` of cells as the source holds them; detect.py picks the reader."""
