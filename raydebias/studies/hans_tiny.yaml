description: Do six losses move BERT-tiny off chance on HANS? A quick study, of a model too small to learn the task.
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
    search:
      trials: 41  # six each
      ranges: {lr: {low: 5.0e-6, high: 5.0e-5, log: true}}
