"""What is kept on disk: records of runs and machines, receipts and locks."""
