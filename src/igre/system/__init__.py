"""Files, threads, devices and extras."""
