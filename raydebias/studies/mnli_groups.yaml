description: Which method lifts MNLI's worst group, of label by negation in the hypothesis (Sagawa et al. 2020)?
data:
  train: mnli_groups/train
  in_domain: {select: mnli_groups/validation_mismatched, test: mnli_groups/validation_matched}
  out_of_domain: {select: mnli_groups/validation_mismatched, test: mnli_groups/validation_matched, metric: worst_group}
search:
  methods: [group_balanced, group_dro, jtt, dfr, poe]
  bias_models: [columns]
confirm: {within: 10, pareto: 0}
profiles:
  cpu:
    data: {train_rows: 22000}
    train: {epochs: 1, lr: 3.0e-4}
    search:
      trials: 11  # with the baseline's first run, two each
      ranges:
        lr: {low: 1.5e-4, high: 6.0e-4, log: true}
        lambda: {low: 1.2, high: 4, log: true}  # so small a model gets nearly half of the rows wrong
  gpu:
    model: {name: google-bert/bert-base-uncased}
    train: {epochs: 3, lr: 2.0e-5}
    search:
      trials: 35  # six each
      ranges:
        lr: {low: 5.0e-6, high: 5.0e-5, log: true}
