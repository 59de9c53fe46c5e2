channels: [conda-forge]
dependencies:
  - python=3.12.15
  - numpy=2.5.4
  - libopenblas=0.3.34
  - ml_dtypes=0.5.4
  - onednn=3.13.4=omp*
  - libxsmm=1.17  # 2.0 has no layers
