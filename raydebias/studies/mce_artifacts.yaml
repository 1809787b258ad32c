description: Does a mixed-capacity ensemble lessen a model's reliance on single words?
data:
  train: snli/train
  in_domain: {select: snli/validation, test: snli/test}
  out_of_domain: {select: hans/select, test: hans/test}
  also: [snli/hard, hans/evaluation]
probe: true
grid:
  # The paper's ensemble starts from the fine-tuned baseline, so a second round without it is the control.
  - {method: mce, bias_model: bow, from_baseline: [true, false]}
  - {method: none, from_baseline: true}
profiles:
  cpu:
    model: {name: MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli}  # trained on MNLI, FEVER and ANLI, and not on SNLI
    data:
      train_rows: 12000
      in_domain: {select: snli/validation_sample1000, test: snli/test_sample3000}
      out_of_domain: {select: hans/select_sample600, test: hans/test_sample3000}
      also: []
    train: {top_layers: 1, epochs: 1, batch_size: 128, lr: 3.0e-4, bias_rows: 40000}
  gpu:
    model: {name: google/electra-small-discriminator}
    train: {epochs: 3, lr: 5.0e-5, weight_decay: 0.01, batch_size: 16}
published:
  source: Building Competent Models
  model: google/electra-small-discriminator
  scores:
    baseline:
      snli/test/accuracy: 88.9
      hans/evaluation/accuracy: 49.3
      probe/entailment: 15.1
      probe/neutral: 12.8
      probe/contradiction: 17.1
    "mce w=0.5 bow:300 from_baseline":
      snli/test/accuracy: 87.5
      hans/evaluation/accuracy: 50.0
      probe/entailment: 13.2
      probe/neutral: 9.5
      probe/contradiction: 15.6
