description: Every loss against the hypothesis-only shortcut, on SNLI test and SNLI-hard.
data:
  train: snli/train
  in_domain: {select: snli/validation, test: snli/test}
  out_of_domain: {select: snli/validation_hard, test: snli/hard}
grid:
  - method: [poe, dfl, rubi, rubi_log, rubi_norm, mce, reweight, learned_mixin, conf_reg]
    bias_model: hypothesis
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
    none: {snli/test/accuracy: 90.53, snli/hard/accuracy: 80.53}
    rubi: {snli/test/accuracy: 90.69, snli/hard/accuracy: 80.62}
    rubi_log: {snli/test/accuracy: 90.74, snli/hard/accuracy: 81.32}
    rubi_norm: {snli/test/accuracy: 90.7, snli/hard/accuracy: 80.83}
    dfl: {snli/test/accuracy: 89.57, snli/hard/accuracy: 83.01}
    poe: {snli/test/accuracy: 90.11, snli/hard/accuracy: 82.15}
