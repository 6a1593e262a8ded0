# What `weaktag sweep` and experiments/sweep.py run when they are given no file.
name: example
data:
  input: abstracts.txt
  dictionary: terms.tsv
  dev: dev.jsonl
  test: test.jsonl
algorithms: cupul
space:
  tau: {low: 0.3, high: 0.9}
  curricula: {low: 2, high: 6}
  voters: {low: 2, high: 5}
  gamma: [auto, 10]  # Each value needs voters of its own.
trials: 8
seeds: 3
cpus_per_fit: 1  # These fits are small, so a core each is faster than taking turns.
