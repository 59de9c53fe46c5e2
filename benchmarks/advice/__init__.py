"""`advise` and `bench --whole` on public models."""
