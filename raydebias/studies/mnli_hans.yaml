description: MNLI against HANS with the overlap bias model, by heuristic and label.
data:
  train: mnli/train
  in_domain: {select: mnli/validation_matched_select, test: mnli/validation_matched_test}
  out_of_domain: {select: hans/select, test: hans/test}
  also: [hans/evaluation, mnli/validation_matched]  # with their selection fifths, for comparison with papers
grid:
  - {method: [poe, dfl, rubi, rubi_log, rubi_norm, reweight], bias_model: overlap}
profiles:
  cpu:
    model: {name: google/bert_uncased_L-2_H-128_A-2}
    data: {train_rows: 10000}
    train: {epochs: 1, lr: 3.0e-4}
  gpu:
    model: {name: google-bert/bert-base-uncased}
    train: {epochs: 3, lr: 2.0e-5}
published:
  source: Karimi Mahabadi and Henderson
  model: google-bert/bert-base-uncased
  scores:
    none:
      mnli/validation_matched/accuracy: 83.99
      hans/evaluation/accuracy: 61.1
      hans/evaluation/entailed: 98.37
      hans/evaluation/non_entailed: 23.82
    rubi:
      mnli/validation_matched/accuracy: 83.93
      hans/evaluation/accuracy: 60.35
      hans/evaluation/entailed: 97.27
      hans/evaluation/non_entailed: 23.42
    rubi_log:
      mnli/validation_matched/accuracy: 84.56
      hans/evaluation/accuracy: 62.53
      hans/evaluation/entailed: 97.51
      hans/evaluation/non_entailed: 27.55
    rubi_norm:
      mnli/validation_matched/accuracy: 84.15
      hans/evaluation/accuracy: 59.71
      hans/evaluation/entailed: 97.87
      hans/evaluation/non_entailed: 21.55
    dfl:
      mnli/validation_matched/accuracy: 84.33
      hans/evaluation/accuracy: 64.99
      hans/evaluation/entailed: 96.41
      hans/evaluation/non_entailed: 33.57
    poe:
      mnli/validation_matched/accuracy: 84.04
      hans/evaluation/accuracy: 66.55
      hans/evaluation/entailed: 96.08
      hans/evaluation/non_entailed: 37.02
