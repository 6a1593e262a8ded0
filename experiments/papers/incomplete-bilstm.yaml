# CoNLL03 in Table 2 of Jie et al. (2019), with their network. They use GloVe's vectors. Ours were those of spaCy's
# en_core_web_lg: put a text file with a word and its numbers on each line beside this one.
mode: table
data: {input: conll03, dev: none, keep_share: 0.5}
set: {encoder: bilstm, vectors: en_core_web_lg.txt, epochs: 8, decoder: crf}
algorithms: [simple, mcrf, partial-perceptron, transductive-perceptron, kfold-hard, kfold-soft, complete]
