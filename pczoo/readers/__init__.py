"""From users' files to a `Corpus`."""

from pczoo.readers.events import read_events
from pczoo.readers.folder import read_folder
from pczoo.readers.texts import read_texts
from pczoo.readers.wide import read_counts

__all__ = ["read_counts", "read_events", "read_folder", "read_texts"]
