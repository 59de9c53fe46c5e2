# HIP, MIOpen and rocBLAS are not pinned: they are the host's, which must have ROCm 7.
channels: [conda-forge]
dependencies:
  - python=3.12.15
  - numpy=2.5.4
  - ml_dtypes=0.5.4
  - pip=26.2.1
  - pip:
      - cupy-rocm-7-0==14.2.0
