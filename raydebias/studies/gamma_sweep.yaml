description: The focal loss's gamma against SNLI test and SNLI-hard. The baseline is gamma 0.
data:
  train: snli/train
  in_domain: {select: snli/validation, test: snli/test}
  out_of_domain: {select: snli/validation_hard, test: snli/hard}
grid:
  - {method: dfl, bias_model: hypothesis, gamma: [0.5, 1, 2, 3, 5]}
profiles:
  cpu:
    model: {name: cross-encoder/nli-deberta-v3-xsmall}  # trained on SNLI and MNLI already
    data:
      train_rows: 5000
      in_domain: {select: snli/validation_sample500, test: snli/test_sample3000}
      out_of_domain: {select: snli/validation_hard_sample300}
    train: {top_layers: 1, epochs: 2, batch_size: 64, lr: 3.0e-4, bias_lr: 3.0e-3, bias_rows: 30000}
  gpu:
    model: {name: google-bert/bert-base-uncased}
    train: {epochs: 3, lr: 2.0e-5}
published:
  source: Karimi Mahabadi and Henderson
  model: google-bert/bert-base-uncased
  scores:
    baseline: {snli/test/accuracy: 90.53, snli/hard/accuracy: 80.53}
    "dfl gamma=2 hypothesis:384": {snli/test/accuracy: 89.57, snli/hard/accuracy: 83.01}
