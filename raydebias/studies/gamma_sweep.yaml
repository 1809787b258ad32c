description: The focal loss's gamma against SNLI test and SNLI-hard. The baseline is gamma 0.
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
      - {method: dfl, bias_model: hypothesis_ngrams, gamma: [0.5, 1, 2, 3, 5]}
    published:
      scores:
        "dfl gamma=2 hypothesis_ngrams:10": {snli/test/accuracy: 89.57, snli/hard/accuracy: 83.01}
  gpu:
    model: {name: google-bert/bert-base-uncased}
    train: {epochs: 3, lr: 2.0e-5}
    grid:
      - {method: dfl, bias_model: hypothesis, gamma: [0.5, 1, 2, 3, 5]}
    published:
      scores:
        "dfl gamma=2 hypothesis:384": {snli/test/accuracy: 89.57, snli/hard/accuracy: 83.01}
published:
  source: Karimi Mahabadi and Henderson
  model: google-bert/bert-base-uncased
  scores:
    baseline: {snli/test/accuracy: 90.53, snli/hard/accuracy: 80.53}
