# The span head against the CRF on GENIA's test set, with 30% of the strings as a dictionary and 50 clean sentences.
mode: table
seeds: 3
set: {encoder: FacebookAI/roberta-base, layers: 0}
data: [{label: GENIA, input: genia, gold_share: 0.3, text_sentences: 1100, clean_sentences: 50, dev: none}]
algorithms:
  - {name: auto, label: auto with the CRF, set: {decoder: crf}}
  - {name: auto, label: auto with spans, set: {decoder: spans}}
