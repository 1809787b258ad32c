description: The mixed-capacity ensemble's w against the capacity of its bias model.
data:
  train: snli/train
  in_domain: {select: snli/validation, test: snli/test}
  out_of_domain: {select: snli/validation_hard, test: snli/hard}
grid:
  - {method: mce, bias_model: bow, w: [0.1, 0.5, 2], bias_capacity: [0, 30, 300]}
profiles:
  cpu:
    model: {name: google/bert_uncased_L-2_H-128_A-2}
    data: {train_rows: 10000}
    train: {epochs: 1, lr: 3.0e-4}
  gpu:
    model: {name: google/electra-small-discriminator}
    train: {epochs: 3, lr: 5.0e-5, weight_decay: 0.01, batch_size: 16}
published:
  source: Building Competent Models
  model: google/electra-small-discriminator
  scores:
    baseline: {snli/test/accuracy: 88.9}
    "mce w=0.5 bow:300": {snli/test/accuracy: 87.5}
