description: Which loss, bias model and added rows raise a model's HANS accuracy, and at what cost on SNLI?
data:
  train: snli/train
search:
  # A loss's first trial has no added rows, as in its paper. `none` is the added rows without a loss.
  default_bias_model: {mce: bow}
profiles:
  cpu:  # repairs the top of a model that was trained on SNLI and MNLI
    model: {name: cross-encoder/nli-deberta-v3-xsmall}
    data:
      train_rows: 2500
      in_domain: {select: snli/validation_sample1500, test: snli/test_sample3000}
      out_of_domain: {select: hans/select_sample1200, test: hans/test_sample3000}
      also: [mnli/validation_matched_sample1500]
      confident_first: {wanli/train: overlap}
    train: {top_layers: 1, epochs: 2, batch_size: 64, lr: 3.0e-4, bias_lr: 3.0e-2, bias_rows: 30000}
    search:
      trials: 100
      methods: [none, poe_distil, poe, rubi, rubi_log, rubi_norm, dfl, mce]
      bias_models: [overlap, hypothesis_ngrams, bow]
      augment: [all, none]
      mix: [wanli/train+mnli/train, wanli/train+mnli/train+cad/train]  # MNLI's rows keep what the model knows of it
      ranges:
        lr: {low: 5.0e-5, high: 1.0e-3, log: true}
        bias_lr: {low: 1.0e-3, high: 0.3, log: true}
        alpha: {low: 0, high: 1.5}
        anchor: {low: 0, high: 3}
        augment_pairs: {low: 250, high: 2500}
        mix_pairs: {low: 300, high: 3600}
      ablate: [gamma, w, alpha, bias_capacity]
      deeper: {best: 2, top_layers: 3, lr: 2.0e-4, batch_size: 32}
      interpolate: [0.8]
    confirm: {within: 0.3, pareto: 0}  # a confirmed cost may be half a point more
  gpu:  # fine-tunes a whole base model
    model: {name: FacebookAI/roberta-base}
    data:
      in_domain: {select: snli/validation, test: snli/test}
      out_of_domain: {select: hans/select, test: hans/test}
      also: [snli/hard, hans/evaluation]
    confirm: {within: 2}
    train: {epochs: 3, lr: 2.0e-5}
    search:
      trials: 47  # six each
      methods: [none, poe, rubi, rubi_log, rubi_norm, dfl, mce]
      bias_models: [overlap, hypothesis, bow]
      augment: [all]
      interpolate: [0.5, 0.65, 0.85]
      stage_rows: 32000
      ranges:
        lr: {low: 5.0e-6, high: 5.0e-5, log: true}
        augment_pairs: {low: 2000, high: 16000, log: true}
