"""HTML pages that work offline, and keep the user's text as text."""
