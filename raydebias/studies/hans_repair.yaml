description: Which loss and added rows raise the HANS accuracy of a model that is already trained on SNLI?
model: {name: cross-encoder/nli-deberta-v3-xsmall}  # trained on SNLI and MNLI
data:
  train: snli/train
  train_rows: 2500
  in_domain: {select: snli/validation_sample1500, test: snli/test_sample3000}
  out_of_domain: {select: hans/select_sample1200, test: hans/test_sample3000}
  also: [mnli/validation_matched_sample1500]
  confident_first: {wanli/train: overlap}
train: {top_layers: 1, epochs: 2, batch_size: 64, lr: 3.0e-4, bias_rows: 30000}
search:
  trials: 100
  # A loss's first trial has no added rows, as in its paper. `none` is the added rows without a loss.
  methods: [none, poe_distil, poe, rubi, rubi_log, rubi_norm, dfl, mce]
  bias_models: [overlap, hypothesis_ngrams, bow]
  default_bias_model: {mce: bow}
  augment: [all, none]
  mix: [wanli/train+mnli/train, wanli/train+mnli/train+cad/train]  # MNLI's rows keep what the model knows of it
  ranges:
    lr: {low: 5.0e-5, high: 1.0e-3, log: true}
    alpha: {low: 0, high: 1.5}
    anchor: {low: 0, high: 3}
    augment_pairs: {low: 250, high: 2500}
    mix_pairs: {low: 300, high: 3600}
  ablate: [gamma, w, alpha, bias_capacity]
  deeper: {best: 2, top_layers: 3, lr: 2.0e-4, batch_size: 32}
  interpolate: [0.8]
confirm: {within: 0.3, pareto: 0}  # a confirmed cost may be half a point more
