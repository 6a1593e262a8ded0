# CuPUL's four settings on Wikigold, chosen on the paper's 20 validation sentences.
name: wikigold
data:
  input: wikigold
  dev: wikigold:dev
algorithms: cupul
space:
  tau: {low: 0.3, high: 0.9}
  curricula: {low: 2, high: 8}
  voters: {low: 2, high: 7}
  gamma: [2.5, auto, 10]  # Each value needs voters of its own. With the frozen encoder, auto is 5.
trials: 24
seeds: 3
cpus_per_fit: 1  # These fits are small, so a core each is faster than taking turns.
