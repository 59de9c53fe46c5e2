"""Writes the manual's tables and the config's schema from the code: `make docs`.

It lives among the tests because the support table comes from their expectations.
"""

import sys

from tests.reference.files import GENERATED, current_text
from tests.reference.keys import Undescribed

try:
    for path in GENERATED:
        path.write_text(current_text(path), encoding="utf-8")
except Undescribed as error:
    sys.exit(f"error: {error}")
