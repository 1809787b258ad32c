description: Every loss against the hypothesis-only shortcut, on both MNLI validation sets and their hard sets.
data:
  train: mnli/train
  in_domain: {select: mnli/validation_matched_select, test: mnli/validation_matched_test}
  out_of_domain: {select: mnli/validation_matched_select_hard, test: mnli/validation_matched_test_hard}
  # The whole matched sets include the selection fifth, and are here only for comparison with papers.
  also:
    - mnli/validation_mismatched
    - mnli/validation_mismatched_hard
    - mnli/validation_matched
    - mnli/validation_matched_hard
grid:
  - method: [poe, dfl, rubi, rubi_log, rubi_norm, mce, reweight, learned_mixin, conf_reg]
    bias_model: hypothesis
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
      mnli/validation_matched/accuracy: 84.41
      mnli/validation_matched_hard/accuracy: 76.56
      mnli/validation_mismatched/accuracy: 84.53
      mnli/validation_mismatched_hard/accuracy: 77.55
    rubi:
      mnli/validation_matched/accuracy: 84.48
      mnli/validation_matched_hard/accuracy: 77.13
      mnli/validation_mismatched/accuracy: 85.17
      mnli/validation_mismatched_hard/accuracy: 78.63
    rubi_log:
      mnli/validation_matched/accuracy: 84.46
      mnli/validation_matched_hard/accuracy: 76.8
      mnli/validation_mismatched/accuracy: 84.86
      mnli/validation_mismatched_hard/accuracy: 78.04
    rubi_norm:
      mnli/validation_matched/accuracy: 84.8
      mnli/validation_matched_hard/accuracy: 77.67
      mnli/validation_mismatched/accuracy: 84.77
      mnli/validation_mismatched_hard/accuracy: 78.54
    dfl:
      mnli/validation_matched/accuracy: 83.72
      mnli/validation_matched_hard/accuracy: 77.37
      mnli/validation_mismatched/accuracy: 84.85
      mnli/validation_mismatched_hard/accuracy: 78.92
    poe:
      mnli/validation_matched/accuracy: 84.58
      mnli/validation_matched_hard/accuracy: 78.02
      mnli/validation_mismatched/accuracy: 84.85
      mnli/validation_mismatched_hard/accuracy: 79.23
