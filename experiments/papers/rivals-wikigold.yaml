# RoSTER, Conf-MPU and BOND, fully fine-tuned on Wikigold. Their authors' settings are cut short for a CPU: without the
# numbers of voters and steps below, the presets are the papers'. BOND chooses its checkpoint on the whole validation set,
# as its authors do. Conf-MPU's paper does not have this corpus.
mode: table
data: {input: wikigold, dev: "wikigold:valid"}
set: {layers: all}
algorithms:
  - {name: roster, set: {preset: wikigold, voters: 2, student_steps: 180, self_training_steps: 60}}
  - {name: bond, set: {preset: wikigold, self_training_steps: 400, period: 200}}
  - {name: conf-mpu, set: {epochs: 3}}
seeds: 1
