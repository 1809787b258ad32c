description: Which loss, at which setting, keeps a model that learns SNLI from failing HANS, and at what cost on SNLI?
data:
  train: snli/train
search:
  methods: [poe, dfl, mce, rubi, rubi_log, rubi_norm]
  default_bias_model: {mce: bow}
  ranges:
    gamma: {low: 0, high: 5}
    alpha: {low: 0, high: 2}
    w: {low: 0.05, high: 10, log: true}
    bias_capacity: {low: 1, high: 512, log: true}
confirm: {within: 1, pareto: 0}
profiles:
  cpu:  # trains the top layer
    model: {name: MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli}  # trained on MNLI, FEVER and ANLI, and not on SNLI
    data:
      train_rows: 16000
      in_domain: {select: snli/validation_sample3000, test: snli/test}
      out_of_domain: {select: hans/select_sample1200, test: hans/test_sample3000}
      also: [scitail/test, panel_sample300]  # nothing selects on these
    train: {top_layers: 1, epochs: 1, batch_size: 128, lr: 8.0e-4, bias_rows: 40000}
    grid:
      - {method: [poe, dfl], bias_model: overlap}  # as published
      # The rival: generated counterexamples and no loss. The best of these is also tried with the best loss.
      - {method: none, augment: all, augment_pairs: [1000, 3000], lr: [3.0e-4, 8.0e-4]}
    search:
      trials: 104  # with the baseline's first run, fifteen each
      bias_models: [overlap, hypothesis_ngrams, bow]
      ranges:
        lr: {low: 3.0e-4, high: 1.2e-3, log: true}  # at lower rates the model hardly learns the shortcut
      ablate: [gamma, w, bias_capacity]
  gpu:  # fine-tunes a whole base model
    model: {name: FacebookAI/roberta-base}
    data:
      in_domain: {select: snli/validation, test: snli/test}
      out_of_domain: {select: hans/select, test: hans/test}
      also: [snli/hard, hans/evaluation, scitail/test, panel]
    train: {epochs: 2, batch_size: 256, lr: 5.0e-5}  # a smaller batch would not pay for the exchange of gradients
    grid:
      - {method: none, augment: all, augment_pairs: [4000, 16000]}
    search:
      trials: 41  # six each
      bias_models: [overlap, hypothesis, bow]
      ranges:
        lr: {low: 1.0e-5, high: 1.0e-4, log: true}
