"""From users' files to a `Corpus`."""

from pczoo.data.readers.counts import read_counts
from pczoo.data.readers.events import read_events
from pczoo.data.readers.folder import read_folder
from pczoo.data.readers.texts import read_texts

__all__ = ["read_counts", "read_events", "read_folder", "read_texts"]
