description: Does a loss, counterexample augmentation, or only the two together move HANS off chance?
data:
  train: snli/train
  in_domain: {select: snli/validation_select, test: snli/test}
  out_of_domain: {select: hans/select, test: hans/test}
  also: [snli/hard]
confirm: {within: 2}
profiles:
  cpu:
    # RoBERTa-base learns nothing in its first 50 to 90 steps, and two cores afford too few after those.
    model: {name: sentence-transformers/all-MiniLM-L12-v2}
    data: {train_rows: 12000}
    train: {epochs: 1, lr: 1.0e-4, score_in_fp32: false}
    grid:
      - {method: poe, bias_model: overlap, augment: all, augment_pairs: 8000, bias_augmented: true}
      - {method: none, augment: all, augment_pairs: 8000}
      - {method: poe, bias_model: overlap}
  gpu:
    model: {name: FacebookAI/roberta-base}
    train: {epochs: 3, lr: 2.0e-5}
    grid:
      - {method: poe, bias_model: overlap}
      - {method: none, augment: all}
      - {method: poe, bias_model: overlap, augment: all, bias_augmented: [false, true]}
