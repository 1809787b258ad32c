description: Trains the configuration that hans_sweep recommended again, with the seed that it exports.
model: {name: cross-encoder/nli-deberta-v3-xsmall}
data:
  train: snli/train
  train_rows: 2500
  in_domain: {select: snli/validation_sample1500, test: snli/test_sample3000}
  out_of_domain: {select: hans/select_sample1200, test: hans/test_sample3000}
  also: [mnli/validation_matched_sample1500]
  confident_first: {wanli/train: overlap}
train: {top_layers: 3, epochs: 2, batch_size: 32, lr: 2.0e-4, bias_lr: 0.23, precision: fp32}
grid:
  - method: rubi_log
    bias_model: bow
    bias_capacity: 35
    augment: all
    augment_pairs: 1557
    mix: cad/train+mnli/train+wanli/train
    mix_pairs: 1647
    anchor: 1.99
    interpolate: 0.8
confirm: {seeds: 1, controls: false}
