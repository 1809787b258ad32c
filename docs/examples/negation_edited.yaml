description: What happens if negation words are edited as if they were mere tags. `init` never writes this study.
data:
  train: mnli/train
  train_rows: 20000
  shortcut: [no, never, nobody, nothing]
  in_domain: {select: mnli/validation_mismatched_removed_sample2000, test: mnli/validation_matched_removed}
  out_of_domain:
    {select: mnli/validation_mismatched_edited_sample2000, test: mnli/validation_matched_edited, metric: worst_group}
grid:
  - {augment: [remove, swap]}
