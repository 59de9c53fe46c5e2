# For the CPU. For a card, name an environment that has your vendor's build of PyTorch.
channels: [conda-forge]
dependencies:
  - python=3.12.15
  - numpy=2.5.4
  - ml_dtypes=0.5.4
  - pytorch=2.13.0=cpu_mkl*
