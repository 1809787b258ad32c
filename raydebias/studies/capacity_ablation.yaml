description: The mixed-capacity ensemble's w against the capacity of its bias model.
data:
  train: snli/train
  in_domain: {select: snli/validation, test: snli/test}
  out_of_domain: {select: snli/validation_hard, test: snli/hard}
grid:
  - {method: mce, bias_model: bow, w: [0.1, 0.5, 2], bias_capacity: [0, 30, 300]}
profiles:
  cpu:
    model: {name: MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli}  # trained on MNLI, FEVER and ANLI, and not on SNLI
    data:
      train_rows: 12000
      in_domain: {select: snli/validation_sample1000, test: snli/test_sample3000}
      out_of_domain: {select: snli/validation_hard_sample600}
    train: {top_layers: 1, epochs: 1, batch_size: 128, lr: 3.0e-4}
  gpu:
    model: {name: google/electra-small-discriminator}
    train: {epochs: 3, lr: 5.0e-5, weight_decay: 0.01, batch_size: 16}
published:
  source: Building Competent Models
  model: google/electra-small-discriminator
  scores:
    baseline: {snli/test/accuracy: 88.9}
    "mce w=0.5 bow:300": {snli/test/accuracy: 87.5}
