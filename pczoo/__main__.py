"""``python -m pczoo`` is the command ``pczoo``."""

from pczoo.cli import main

raise SystemExit(main())
