"""One module a file format. Each cuts a file into blocks of cells, and gives them no meaning."""
