"""What kernels run on: the host and GPUs, with their memory, clocks, caches and sensors."""
