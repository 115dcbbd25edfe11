"""Between the grid of a scan and the grid on which a network works."""
