"""How the work is run: arrays of fixed shapes, compilation, threads and devices."""
