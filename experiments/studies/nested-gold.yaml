# The span head against the CRF on GENIA's test set, with gold labels.
mode: table
seeds: 3
set: {encoder: FacebookAI/roberta-base, layers: 0}
data: [{label: GENIA, input: genia, dev: none}]
algorithms:
  - {name: complete, label: complete with the CRF, set: {decoder: crf}}
  - {name: complete, label: complete with spans, set: {decoder: spans}}
  - {name: auto, label: auto with the CRF, set: {decoder: crf}}
  - {name: auto, label: auto with spans, set: {decoder: spans}}
