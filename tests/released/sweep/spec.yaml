data: {input: train.conll, dev: dev.conll}
algorithms: simple
set: {encoder: bilstm, steps: 10}
space:
  learning_rate: {low: 0.001, high: 0.1, log: true}
trials: 2
seeds: 1
parallel: 1
cpus_per_fit: 1
