# yaml-language-server: $schema=config.schema.json
# DNNMark's study of AlexNet: each layer alone and the whole network, with and without ReLU.

label: alexnet
modes: [forward, backward]
batch_sizes: [16, 64, 128]
layouts: [nchw]
algorithm: [fastest]         # on cudnn, add dnnmark for the algorithms that the original ran

layers:
  - {suite: [alexnet, alexnet_no_relu], run_mode: composed}
