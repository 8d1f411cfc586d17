"""The only kernel modules, with `runtime`'s threads, that handle Python objects."""
