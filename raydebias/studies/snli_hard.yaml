description: Every loss against the hypothesis-only shortcut, on SNLI test and SNLI-hard.
data:
  train: snli/train
  in_domain: {select: snli/validation, test: snli/test}
  out_of_domain: {select: snli/validation_hard, test: snli/hard}
profiles:
  cpu:
    model: {name: MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli}  # trained on MNLI, FEVER and ANLI, and not on SNLI
    data:
      train_rows: 12000
      in_domain: {select: snli/validation_sample1000, test: snli/test_sample3000}
      out_of_domain: {select: snli/validation_hard_sample600}
    train: {top_layers: 1, epochs: 1, batch_size: 128, lr: 3.0e-4}
    grid:
      - method: [poe, dfl, rubi, rubi_log, rubi_norm, mce, reweight, learned_mixin, conf_reg]
        bias_model: hypothesis_ngrams
  gpu:
    model: {name: google-bert/bert-base-uncased}
    train: {epochs: 3, lr: 2.0e-5}
    grid:
      - method: [poe, dfl, rubi, rubi_log, rubi_norm, mce, reweight, learned_mixin, conf_reg]
        bias_model: hypothesis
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
