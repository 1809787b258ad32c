description: The mixed-capacity ensemble's w against the capacity of its bias model.
data:
  train: snli/train
  in_domain: {select: snli/validation, test: snli/test}
  out_of_domain: {select: snli/validation_hard, test: snli/hard}
grid:
  - {method: mce, bias_model: bow, w: [0.1, 0.5, 2], bias_capacity: [0, 30, 300]}
profiles:
  cpu:
    model: {name: cross-encoder/nli-deberta-v3-xsmall}  # trained on SNLI and MNLI already
    data:
      train_rows: 5000
      in_domain: {select: snli/validation_sample500, test: snli/test_sample3000}
      out_of_domain: {select: snli/validation_hard_sample300}
    train: {top_layers: 1, epochs: 2, batch_size: 64, lr: 3.0e-4, bias_lr: 1.0e-2, bias_rows: 30000}
  gpu:
    model: {name: google/electra-small-discriminator}
    train: {epochs: 3, lr: 5.0e-5, weight_decay: 0.01, batch_size: 16}
published:
  source: Building Competent Models
  model: google/electra-small-discriminator
  scores:
    baseline: {snli/test/accuracy: 88.9}
    "mce w=0.5 bow:300": {snli/test/accuracy: 87.5}
