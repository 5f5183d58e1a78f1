"""Cut sparse counts into arrays of fixed shapes, which compile once."""
