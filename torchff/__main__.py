"""`python -m torchff` is the `torchff` command."""

import sys

from .cli import main

sys.exit(main())
