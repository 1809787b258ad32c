description: From a model that has seen no NLI, which loss and amount of generated counterexamples raise HANS?
data:
  train: snli/train
search:
  # A loss's first trial has no generated pairs, as in its paper. `none` is the pairs without a loss.
  methods: [none, poe, rubi, rubi_log, rubi_norm, dfl, mce]
  bias_models: [overlap, hypothesis, bow]
  default_bias_model: {mce: bow}
  augment: [all]
  interpolate: [0.5, 0.65, 0.85]
confirm: {within: 2}
profiles:
  cpu:
    # Trained on MS MARCO to read a query and a passage together. Its card lists no NLI data.
    # Its head gives one score for ranking, so the study asks for a new one.
    model: {name: cross-encoder/ms-marco-MiniLM-L6-v2, labels: new, dropout: 0}
    data:
      train_rows: 8000
      in_domain: {select: snli/validation_sample1200, test: snli/test_sample2000}
      out_of_domain: {select: hans/select_sample600, test: hans/test_sample1800}
    train: {epochs: 1, batch_size: 16, lr: 1.3e-4, bias_lr: 1.0e-2, score_in_fp32: false}
    search:
      trials: 23  # with the baseline's first run, three each
      stage_rows: 4600
      ranges:
        lr: {low: 1.2e-4, high: 2.2e-4, log: true}
        augment_pairs: {low: 2600, high: 3100}
    confirm: {pareto: 0, each_method: false}
  gpu:
    model: {name: FacebookAI/roberta-base}
    data:
      in_domain: {select: snli/validation, test: snli/test}
      out_of_domain: {select: hans/select, test: hans/test}
      also: [snli/hard, hans/evaluation]
    train: {epochs: 3, lr: 2.0e-5}
    search:
      trials: 47  # six each
      stage_rows: 32000
      ranges:
        lr: {low: 5.0e-6, high: 5.0e-5, log: true}
        augment_pairs: {low: 2000, high: 16000, log: true}
