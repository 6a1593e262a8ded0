# Two choices that CuPUL's paper leaves open, on validation sentences.
mode: table
seeds: 1
data:
  - {input: twitter, test: "twitter:holdout", set: {preset: twitter}}
  - {input: wikigold, test: "wikigold:holdout", set: {preset: wikigold}}
  - {input: webpage, test: "webpage:holdout", set: {preset: webpage}}
algorithms: {name: cupul, grid: {cut: [overall, type], clamp: [word, batch, none]}}
