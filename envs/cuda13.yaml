# For driver 580 or newer, and cards from Turing on.
channels: [conda-forge]
dependencies:
  - python=3.12.15
  - numpy=2.5.4
  - ml_dtypes=0.5.4
  - cuda-version=13.0
  - cuda-cudart=13.0.96
  - cuda-nvrtc=13.0.88
  - cupy=14.0.1
  - cudnn=9.20.0.48
  - libcublas=13.1.0.3
  - nvidia-ml-py=13.595.45
  - pip=26.2.1
  - pip:
      - nvidia-cudnn-frontend==1.23.0
