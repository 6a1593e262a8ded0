# BOND, RoSTER and Conf-MPU, fully fine-tuned on Wikigold with their authors' settings. BOND chooses its checkpoint on the
# whole validation set, as its authors do. Conf-MPU's paper does not have this corpus.
mode: table
data: {input: wikigold, dev: "wikigold:valid"}
set: {layers: all}
algorithms:
  - {name: bond, set: {preset: wikigold}}
  - {name: roster, set: {preset: wikigold}}
  - {name: conf-mpu, set: {epochs: 5}}
seeds: 1
