channels: [conda-forge]
dependencies:
  - python=3.12
  - numpy>=2
  - ml_dtypes>=0.5
  - onednn=3.13.4=omp*
