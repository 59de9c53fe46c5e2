threads: 2
backends: [onednn, torch]
modes: [inference]
rounds: 2
ceilings: false
conversions: true
layouts: [nc1hwc0]
layers:
  - {type: convolution, n: 16, c: 64, h: 56, w: 56, num_output: 64, kernel_size: 3, precisions: [f32, int8], backends: onednn}
  - {type: attention, n: 2, c: 8, h: 256, w: 64, causal: true}
