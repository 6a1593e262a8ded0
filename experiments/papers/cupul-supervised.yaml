# The upper bound of CuPUL's Table 2. Webpage has no gold training labels.
mode: table
data: [conll03-kb, twitter, wikigold, bc5cdr]
algorithms: {name: complete, set: {layers: all, decoder: softmax}}
