label: format_1
backends: onednn
batch_sizes: [1, 8]
threads: 2
rounds: 3
layers:
  - {type: convolution, name: "=stem <b>$x^$", c: 64, h: 56, w: 56, num_output: 64, kernel_size: 3, modes: forward}
  - {type: softmax, c: 10, n: 2, softmax_algo: fast, modes: inference}
  - {type: lrn, n: 8, c: 24, h: 7, w: 40, local_size: 9, layout: [nchw, nhwc], modes: backward}
