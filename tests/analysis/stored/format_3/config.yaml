threads: 2
backends: [onednn]
modes: [forward]
rounds: 2
batch_sizes: [64, 128]
layouts: [nhwc]
layers:
  - {file: net.csv}
