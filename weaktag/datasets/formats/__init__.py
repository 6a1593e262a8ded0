"""One module for each file format. `weaktag.datasets.files` chooses among them."""
