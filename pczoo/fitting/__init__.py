"""The choices that a fit makes for its user: starts, stopping, calibration and the label weight."""
