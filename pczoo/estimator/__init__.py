"""The scikit-learn face of the zoo. It checks arguments, and leaves the work to those below."""
