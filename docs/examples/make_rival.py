"""Stands in for another codebase: three seeds of a linear model predict two sets of the study in runs/mine."""

import pandas
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline

pairs = pandas.read_parquet("runs/mine/sets.parquet")
pairs["text"] = pairs.premise + " " + pairs.hypothesis
known = pairs[pairs.set == "generated/validation"]
for seed in (1, 2, 3):
    model = make_pipeline(CountVectorizer(), SGDClassifier(random_state=seed)).fit(known.text, known.label)
    for split in ("test", "challenge"):
        rows = pairs[pairs.set == f"generated/{split}"]
        rows[["premise", "hypothesis"]].assign(prediction=model.predict(rows.text)).to_csv(f"{split}-{seed}.csv")
