name: rates
data: {input: text.txt, dictionary: terms.tsv, dev: dev.jsonl}
algorithms: simple
set: {encoder: bilstm, steps: 30}
space:
  learning_rate: {low: 0.003, high: 0.03, log: true}
trials: 2
seeds: 1
parallel: 1
cpus_per_fit: 1
