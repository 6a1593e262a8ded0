# CuPUL's Figures 5 and 6, on a frozen encoder.
mode: table
seeds: 1
data: wikigold
set: {layers: 0, outside_bias: 0}
algorithms:
  - {name: cupul, label: by voters, grid: {voters: [2, 3, 4, 5, 6, 8, 10]}}
  - {name: cupul, label: by curricula, grid: {curricula: [2, 3, 4, 5, 6, 8, 10]}}
