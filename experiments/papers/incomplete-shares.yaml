# Figure 4 of Jie et al. (2019), on a frozen encoder. The sweep draws it as plots/keep_share.png.
mode: table
seeds: 1
data: {input: conll03, dev: none, keep_share: [0.1, 0.3, 0.5, 0.7, 0.9]}
set: {encoder: FacebookAI/roberta-base, layers: 0, decoder: crf}
algorithms: [simple, mcrf, kfold-soft]
