# yaml-language-server: $schema=config.schema.json
# Does everything work here? One small layer of each type, timed once.

label: smoke
rounds: 1
ceilings: false
batch_sizes: [2]
layouts: [any]

layers:
  - {type: convolution, c: 16, h: 28, w: 28, num_output: 32, kernel_size: 3, pad: 1}
  - {type: pooling, c: 16, h: 28, w: 28, kernel_size: 2}
  - {type: [lrn, activation, batchnorm, dropout, bypass], c: 16, h: 28, w: 28}
  - {type: fully_connected, c: 256, num_output: 100}
  - {type: matmul, c: 4, h: 32, w: 64, num_output: 32}
  - {type: [softmax, layernorm, cross_entropy], c: 100}
  - {type: [instancenorm, eltwise, concat, split, resize], c: 16, h: 14, w: 14}
  - {type: reduce, c: 16, h: 14, w: 14, axes: hw}
  - {type: pad, c: 16, h: 14, w: 14, pad: 1}
  - {type: transpose, c: 32, h: 4, w: 64, order: nhcw}
  - {type: gather, c: 16, h: 14, w: 14, num_indices: 8, start: 4}
  - {type: cast, c: 16, h: 14, w: 14, to_type: int8, scaled: true}
  - {type: attention, c: 4, h: 32, w: 64}
  - {type: embedding, vocab_size: 100, num_output: 64}
  - {type: rope, heads: 4, head_size: 64}
  - {type: gated_activation, c: 256}
  - {type: moe, hidden_size: 64, intermediate_size: 128, num_experts: 4}
