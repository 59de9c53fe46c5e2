threads: 1
backends: [onednn, {backend: onednn, name: avx2, layout: nhwc, env: {ONEDNN_MAX_CPU_ISA: AVX2}}]
modes: [inference]
rounds: 2
ceilings: false
layers:
  - {type: convolution, n: 8, c: 64, h: 56, w: 56, num_output: 64, kernel_size: 3}
  - {type: softmax, n: 1024, c: 4096}
