# That row of CuPUL's Table 2. Its one stage is as long as the preset's five together.
mode: table
data:
  - {input: conll03-kb, set: {preset: conll03-kb, stage_epochs: 5}}
  - {input: twitter, set: {preset: twitter, stage_epochs: 10}}
  - {input: wikigold, set: {preset: wikigold, stage_epochs: 10}}
  - {input: webpage, set: {preset: webpage, stage_epochs: 10}}
  - {input: bc5cdr, set: {preset: bc5cdr, stage_epochs: 5}}
algorithms: {name: cupul, label: cupul without curricula, set: {curricula: 1}}
