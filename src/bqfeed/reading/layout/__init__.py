"""Finds the table among rows of cells, as people lay it out in CSV files and workbooks."""
