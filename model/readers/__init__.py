"""One reader for each file format. `captures` and `datasets` choose among them."""
