description: Does a sentiment model still get a review right once it is edited to mean the opposite (Kaushik et al. 2020)?
data:
  train: cad_imdb/train
  in_domain: {select: cad_imdb/validation, test: cad_imdb/test}
  out_of_domain: {select: cad_imdb/revised_validation, test: cad_imdb/revised_test}
search:
  methods: [poe, jtt]
  bias_models: [bow]
confirm: {within: 3, pareto: 0}
profiles:
  cpu:
    model: {max_length: 512}
    train: {epochs: 3, batch_size: 16, lr: 3.0e-4}
    search:
      trials: 5  # with the baseline's first run, two each
      ranges:
        lr: {low: 1.5e-4, high: 6.0e-4, log: true}
        lambda: {low: 1.5, high: 10, log: true}
  gpu:
    model: {name: FacebookAI/roberta-base, max_length: 512}
    train: {epochs: 5, batch_size: 16, lr: 2.0e-5}
    search:
      trials: 17  # six each
      ranges:
        lr: {low: 5.0e-6, high: 5.0e-5, log: true}
