# The table that sweep_cost.py measures: one label set of the quick suite.
mode: table
seeds: 3
algorithms: [auto, cupul, simple]
set: {encoder: FacebookAI/roberta-base, layers: 0}
data: {input: wikigold, text_sentences: 1000, clean_sentences: 0, dev_sentences: 600, test: none}
