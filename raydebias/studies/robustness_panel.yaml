description: Can one model gain on six challenge sets at once, and does the gain reach the three that nothing aims at?
# Breaking NLI, ConjNLI and PAWS stay untouched: nothing here is selected on them or imitates them.
data:
  train: snli/train
  out_of_domain: {metric: own}
search:
  # A method's first trial has no added pairs, as in its paper. `none` is the pairs without a method.
  methods: [none, z_filter, forgotten]
  augment: [all+negation+quantifier]
  mix: [cad/train+mnli/train, cad/train]
  interpolate: [0.8]
confirm: {within: 2}
profiles:
  cpu:
    model: {name: cross-encoder/nli-deberta-v3-xsmall}  # trained on SNLI and MNLI already
    data:
      train_rows: 2500
      in_domain: {select: snli/validation_sample1200, test: snli/test_sample2000}
      out_of_domain:
        select: [hans/select_sample600, cad/validation_sample400, med/test_select_sample400, negation/snli_select]
        test: panel_sample500
      also: [hans/test_sample1200]
    train: {top_layers: 1, epochs: 2, batch_size: 64, lr: 3.0e-4}
    search:
      trials: 15  # with the baseline's first run, four each
      ranges:
        lr: {low: 5.0e-5, high: 1.0e-3, log: true}
        anchor: {low: 0, high: 3}
        augment_pairs: {low: 300, high: 3000}
        mix_pairs: {low: 200, high: 1600}
    confirm: {within: 1, pareto: 0, each_method: false}
  gpu:
    model: {name: FacebookAI/roberta-base}
    data:
      in_domain: {select: snli/validation, test: snli/test}
      out_of_domain:
        select: [hans/select, cad/validation, med/test_select, negation/snli_select]
        test: panel
      also: [hans/test, snli/hard]
    train: {epochs: 3, lr: 2.0e-5}
    search:
      trials: 23  # six each
      stage_rows: 48000
      ranges:
        lr: {low: 5.0e-6, high: 5.0e-5, log: true}
        augment_pairs: {low: 4000, high: 24000, log: true}
        mix_pairs: {low: 1000, high: 6000, log: true}
