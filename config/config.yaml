# yaml-language-server: $schema=config.schema.json
# Every list is an axis of the matrix. config/README.md describes all the keys.

label: local                 # results go to results/<label>/
backends: [auto]             # cudnn on an NVIDIA GPU, miopen on AMD's; otherwise onednn, or numpy. Also: cudnn_graph, cupy, libxsmm, torch
modes: [forward, backward]   # also: inference, backward_data, backward_weights
batch_sizes: [1, 4, 16]
precisions: [f32]            # also: tf32, f16, bf16, int8
layouts: [any]               # the library's choice. Also: nchw, nhwc, nc1hwc0
algorithm: [fastest]         # of convolution. Also: heuristic, all, dnnmark, or a name

# DNNMark's nine layers, at sizes from the middle and the end of an image classifier.
layers:
  - {type: convolution, c: 64, h: 56, w: 56, num_output: 64, kernel_size: 3, pad: 1}
  - {type: pooling, c: 64, h: 56, w: 56, kernel_size: 3, stride: 2, pad: 1}
  - {type: lrn, c: 64, h: 56, w: 56}
  - {type: activation, c: 64, h: 56, w: 56, activation_mode: relu}
  - {type: batchnorm, c: 64, h: 56, w: 56}
  - {type: dropout, c: 64, h: 56, w: 56}
  - {type: bypass, c: 64, h: 56, w: 56}
  - {type: fully_connected, c: 2048, num_output: 1000}
  - {type: softmax, c: 1000}
  # - {file: model.onnx}     # or a log, a table or a .dnnmark file
  # - {suite: resnet50}

figures:                     # `snakemake --cores all figures` draws these from results/published/
  - {name: alexnet_time, type: network_time, results: xeon-onednn-3.13, width: single, only: {workload: alexnet}}
  - {name: alexnet_relu, type: network_totals, results: xeon-onednn-3.13, width: single}
  - {name: resnet50_versions, type: speedup_by_contender, results: resnet50-onednn, only: {layer: [convolution, fully_connected]}}
  - {name: alexnet_roofline, type: roofline, results: xeon-onednn-3.13, width: single}
  - {name: alexnet_headroom, type: headroom, results: xeon-onednn-3.13, width: single, only: {workload: alexnet}}
  - name: alexnet_layers
    type: times
    results: xeon-onednn-3.13
    only: {workload: alexnet, batch_size: 16, name: [conv2, relu2, lrn2, pool2, fc6, softmax]}
