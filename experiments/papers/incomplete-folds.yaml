# The number of folds, which Jie et al. (2019) set to 2.
mode: table
seeds: 1
data: {input: conll03, dev: none, keep_share: 0.5}
set: {encoder: FacebookAI/roberta-base, layers: 0, decoder: crf}
algorithms: {name: kfold-soft, grid: {folds: [2, 4, 8]}}
