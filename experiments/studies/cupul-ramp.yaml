# The absolute error from the first step, or reached gradually. The preset was chosen on the validation sentences.
mode: table
seeds: 1
data: [{label: conll03-kb validation, input: conll03-kb, test: "conll03-kb:holdout"}, conll03-kb]
algorithms: {name: cupul, set: {preset: conll03-kb}, grid: {ramp: [0, 400]}}
