# yaml-language-server: $schema=config.schema.json
# Three ways to run the same layers on a CPU, each in the layout that suits it.

label: cpu-libraries
backends: [onednn, libxsmm, torch]
modes: [forward, backward]
batch_sizes: [8]
layouts: [any]

# From ResNet-50, and of the types that all three have.
layers:
  - {type: convolution, name: stem, c: 3, h: 224, w: 224, num_output: 64, kernel_size: 7, stride: 2, pad: 3, propagation: false}
  - {type: pooling, name: pool, c: 64, h: 112, w: 112, kernel_size: 3, stride: 2, pad: 1}
  - {type: convolution, name: early_3x3, c: 64, h: 56, w: 56, num_output: 64, kernel_size: 3, pad: 1}
  - {type: convolution, name: middle_1x1, c: 1024, h: 14, w: 14, num_output: 256, kernel_size: 1}
  - {type: convolution, name: late_3x3, c: 512, h: 7, w: 7, num_output: 512, kernel_size: 3, pad: 1}
  - {type: pooling, name: global_pool, c: 2048, h: 7, w: 7, global_pooling: true, pool_mode: avg}
  - {type: fully_connected, name: classifier, c: 2048, num_output: 1000}
