"""What compiled code stands on: memory, threads, cells and files."""
