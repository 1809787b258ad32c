description: Claim-only debiasing on FEVER, with n-gram reweighting as the method to beat.
data:
  train: fever/train
  in_domain: {select: fever/validation_select, test: fever/validation_test}
  out_of_domain: {select: fever/symmetric_v2_dev, test: fever/symmetric_v2_test}
  # The first two overlap the selection sets, and are for comparison with papers. Nothing aims at the last.
  also: [fever/symmetric, fever/validation, fm2/test]
profiles:
  cpu:
    # It can compare two texts, since it was trained on SNLI and MNLI, and it has not seen FEVER.
    model: {name: cross-encoder/nli-deberta-v3-xsmall, labels: new}
    data:
      train_rows: 10000
      in_domain: {select: fever/validation_select_sample1000, test: fever/validation_test_sample3000}
      also: [fever/symmetric, fm2/test]
    train: {top_layers: 1, epochs: 2, batch_size: 64, lr: 5.0e-4}
    grid:
      - {method: [poe, dfl, rubi, rubi_log, rubi_norm], bias_model: hypothesis_ngrams}
      - {method: ngram_reweight}
  gpu:
    model: {name: google-bert/bert-base-uncased}
    train: {epochs: 3, lr: 2.0e-5}
    grid:
      - {method: [poe, dfl, rubi, rubi_log, rubi_norm], bias_model: hypothesis}
      - {method: ngram_reweight}
published:
  source: Karimi Mahabadi and Henderson
  model: google-bert/bert-base-uncased
  scores:
    none: {fever/validation/accuracy: 85.99, fever/symmetric/accuracy: 56.49}
    rubi: {fever/validation/accuracy: 86.23, fever/symmetric/accuracy: 57.6}
    rubi_log: {fever/validation/accuracy: 86.59, fever/symmetric/accuracy: 59.27}
    rubi_norm: {fever/validation/accuracy: 86.16, fever/symmetric/accuracy: 60.11}
    dfl: {fever/validation/accuracy: 83.07, fever/symmetric/accuracy: 64.02}
    poe: {fever/validation/accuracy: 86.46, fever/symmetric/accuracy: 66.25}
    ngram_reweight: {fever/validation/accuracy: 84.6, fever/symmetric/accuracy: 61.6}
