"""Low-level support for the rest of lrtc: memory, threads, encoded tables and safe writes."""
