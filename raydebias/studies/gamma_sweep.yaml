description: The focal loss's gamma against SNLI test and SNLI-hard. The baseline is gamma 0.
data:
  train: snli/train
  in_domain: {select: snli/validation, test: snli/test}
  out_of_domain: {select: snli/validation_hard, test: snli/hard}
grid:
  - {method: dfl, bias_model: hypothesis, gamma: [0.5, 1, 2, 3, 5]}
profiles:
  cpu:
    model: {name: google/bert_uncased_L-2_H-128_A-2}
    data: {train_rows: 20000}
    train: {epochs: 1, lr: 3.0e-4}
  gpu:
    model: {name: google-bert/bert-base-uncased}
    train: {epochs: 3, lr: 2.0e-5}
published:
  source: Karimi Mahabadi and Henderson
  model: google-bert/bert-base-uncased
  scores:
    baseline: {snli/test/accuracy: 90.53, snli/hard/accuracy: 80.53}
    "dfl gamma=2 hypothesis:384": {snli/test/accuracy: 89.57, snli/hard/accuracy: 83.01}
