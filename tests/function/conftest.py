import sys

import pytest

from layermark.verify.guards import audit


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    audit.RANDOM.seed(0)
    monkeypatch.setattr(audit, "_PATIENCE_SECONDS", 0.0)
    monkeypatch.setattr(sys, "path", list(sys.path))  # which loading a kernel extends
