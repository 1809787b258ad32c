description: Does what helps an encoder on HANS help a decoder that is trained through LoRA?
data:
  train: snli/train
grid:
  - {model: [encoder, decoder]}
search:
  # `none` is the generated pairs without a loss.
  methods: [none, poe]
  augment: [all]
confirm: {within: 3, pareto: 0}
profiles:
  cpu:
    data:
      train_rows: 4800
      in_domain: {select: snli/validation_sample400, test: snli/test_sample800}
      out_of_domain: {select: hans/select_sample300, test: hans/test_sample600}
    train: {batch_size: 16, bias_lr: 1.0e-2, score_in_fp32: false}
    search:
      trials: 3  # the baseline twice, and each method as published
      stage_rows: 3200
      ranges:
        augment_pairs: {low: 1900, high: 2100}
    confirm: {controls: false}
    models:
      encoder:
        model: {name: cross-encoder/ms-marco-MiniLM-L6-v2, labels: new, dropout: 0}
        train: {lr: 1.3e-4}
        search: {ranges: {lr: {low: 1.0e-4, high: 2.2e-4, log: true}}}
      decoder:
        model: {name: distilbert/distilgpt2, dropout: 0, lora: {rank: 8, dropout: 0}}
        train: {lr: 1.0e-3}
        search: {ranges: {lr: {low: 6.0e-4, high: 1.6e-3, log: true}}}  # at 3e-3, most seeds fail to learn
  gpu:
    data:
      train_rows: 100000
      in_domain: {select: snli/validation, test: snli/test}
      out_of_domain: {select: hans/select, test: hans/test}
      also: [snli/hard]
    search:
      trials: 11  # four each
      stage_rows: 16000
    models:
      encoder:
        model: {name: answerdotai/ModernBERT-large}
        train: {lr: 2.0e-5}
        search: {ranges: {lr: {low: 5.0e-6, high: 5.0e-5, log: true}}}
      decoder:
        model: {name: allenai/OLMo-2-0425-1B, lora: {rank: 16}}
        train: {lr: 2.0e-4}
        search: {ranges: {lr: {low: 5.0e-5, high: 5.0e-4, log: true}}}
