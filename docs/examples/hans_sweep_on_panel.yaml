description: How far does the gain of hans_sweep's confirmed configurations carry? It trains them again, with no search.
model: {name: cross-encoder/ms-marco-MiniLM-L6-v2, labels: new, dropout: 0}
data:
  train: snli/train
  train_rows: 8000
  in_domain: {select: snli/validation_sample1200, test: snli/test_sample2000}
  out_of_domain: {select: hans/select_sample600, test: hans/test_sample1800}
  also: [panel_sample800]
train: {epochs: 1, batch_size: 16, lr: 1.3e-4, bias_lr: 1.0e-2, score_in_fp32: false}
grid:
  - {augment: all, augment_pairs: 2850, from_baseline: true, further_rows: 1750}
  - {augment: all, augment_pairs: 2850, from_baseline: true, further_rows: 1750, interpolate: [0.65, 0.85]}
  - {method: poe, bias_model: overlap, from_baseline: true, further_rows: 4600}
confirm: {within: 2}
