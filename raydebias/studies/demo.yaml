description: A whole study in a minute or two, on a generated task whose hypotheses open with a give-away word.
data:
  train: generated/train
  in_domain: {select: generated/validation, test: generated/test}
  out_of_domain: {select: generated/challenge_dev, test: generated/challenge}
model: {name: scratch, dropout: 0, max_length: 32}
train: {batch_size: 64, lr: 3.0e-3, bias_lr: 1.0e-2}
search:
  trials: 14
  methods: [poe, dfl, mce, rubi]
  bias_models: [hypothesis_ngrams, hypothesis, bow]
  ranges:
    lr: {low: 1.5e-3, high: 6.0e-3, log: true}
confirm:
  pareto: 2
  within: 12  # the shortcut is right more often than the rule, so giving it up costs about 10 points
profiles:
  gpu:
    resources: {gpus: 0.25}
