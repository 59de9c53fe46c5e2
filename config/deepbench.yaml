# yaml-language-server: $schema=config.schema.json
# Baidu Research's DeepBench, in its two precisions. It is sized for a GPU.

label: deepbench
modes: [forward, backward]   # of the training convolutions; the other shapes state their own
precisions: [f32, f16]
layouts: [any]

layers:
  - {suite: [deepbench_conv, deepbench_gemm]}
