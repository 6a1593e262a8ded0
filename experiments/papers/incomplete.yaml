# Table 2 of Jie et al. (2019), on frozen pretrained encoders.
mode: table
data:
  - {input: conll03, dev: none, keep_share: 0.5, set: {encoder: FacebookAI/roberta-base}}
  - {input: conll02-es, dev: none, keep_share: 0.5, set: {encoder: FacebookAI/xlm-roberta-base}}
  - {input: taobao, dev: none, keep_share: 0.5, set: {encoder: google-bert/bert-base-chinese}}
  - {input: youku, dev: none, keep_share: 0.5, set: {encoder: google-bert/bert-base-chinese}}
set: {layers: 0, decoder: crf}
algorithms: [simple, mcrf, partial-perceptron, transductive-perceptron, kfold-hard, kfold-soft, complete]
