description: The InferSent half of snli_hard, with the adversarial baselines.
data:
  train: snli/train
  in_domain: {select: snli/validation, test: snli/test}
  out_of_domain: {select: snli/validation_hard, test: snli/hard}
model: {architecture: infersent}
grid:
  - {method: [poe, dfl, rubi, rubi_log, rubi_norm], bias_model: hypothesis}
  - {method: [adv_cls, adv_dat]}
profiles:
  cpu:
    model: {name: google/bert_uncased_L-2_H-128_A-2, width: 64}  # it lends its embedding table
    data: {train_rows: 10000}
    train: {epochs: 2, batch_size: 64, lr: 3.0e-3, bias_lr: 3.0e-3}
  gpu:
    # The published vectors are GloVe's: add --set model.vectors=glove.840B.300d.txt
    model: {name: google-bert/bert-base-uncased, width: 512}
    train: {epochs: 20, batch_size: 64, lr: 1.0e-3}
published:
  source: Karimi Mahabadi and Henderson
  model: InferSent on GloVe
  scores:
    none: {snli/test/accuracy: 84.24, snli/hard/accuracy: 68.91}
    rubi: {snli/test/accuracy: 83.93, snli/hard/accuracy: 69.64}
    rubi_log: {snli/test/accuracy: 83.67, snli/hard/accuracy: 69.0}
    rubi_norm: {snli/test/accuracy: 83.6, snli/hard/accuracy: 69.24}
    dfl: {snli/test/accuracy: 73.54, snli/hard/accuracy: 73.05}
    poe: {snli/test/accuracy: 80.35, snli/hard/accuracy: 73.69}
    adv_cls: {snli/test/accuracy: 83.56, snli/hard/accuracy: 66.27}
    adv_dat: {snli/test/accuracy: 78.3, snli/hard/accuracy: 55.6}
