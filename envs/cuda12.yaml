# For older drivers. cuDNN 9.10 is also the last with kernels for cards before Turing.
channels: [conda-forge]
dependencies:
  - python=3.12.15
  - numpy=2.5.4
  - ml_dtypes=0.5.4
  - cuda-version=12.9
  - cuda-cudart=12.9.79
  - cuda-nvrtc=12.9.86
  - cupy=13.6.0
  - cudnn=9.10.2.21
  - libcublas=12.9.2.10
  - nvidia-ml-py=13.595.45
  - pip=26.2.1
  - pip:
      - nvidia-cudnn-frontend==1.23.0
