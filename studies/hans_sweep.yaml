description: Which loss and bias model trade SNLI accuracy for HANS accuracy, and at what rate?
data:
  train: snli/train
  in_domain: {select: snli/validation, test: snli/test}
  out_of_domain: {select: hans/select, test: hans/test}
  also: [snli/hard, hans/evaluation]
search:
  methods: [poe, rubi, rubi_log, rubi_norm, dfl, mce]
  bias_models: [overlap, hypothesis, bow]
  default_bias_model: {mce: bow}
profiles:
  cpu:
    model: {name: google/bert_uncased_L-2_H-128_A-2}
    data: {train_rows: 30000}
    train: {epochs: 1, lr: 3.0e-4}
    search:
      trials: 27  # with the baseline's first run, four each
      ranges: {lr: {low: 1.0e-4, high: 1.0e-3, log: true}}
  gpu:
    model: {name: FacebookAI/roberta-base}
    train: {epochs: 3, lr: 2.0e-5}
    # In hans_frontier generated counterexamples move HANS and a loss alone does not, so they are searched too.
    search:
      trials: 47  # six each
      ranges: {lr: {low: 5.0e-6, high: 5.0e-5, log: true}}
      methods: [none, poe, rubi, rubi_log, rubi_norm, dfl, mce]
      augment: [all, none]
    grid:
      - {method: none, augment: all, augment_pairs: 8000}
      - {method: poe, bias_model: overlap, augment: all, augment_pairs: 8000, bias_augmented: [false, true]}
