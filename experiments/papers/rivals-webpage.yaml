# BOND, RoSTER and Conf-MPU, fully fine-tuned on Webpage. BOND chooses its checkpoint on the whole validation set, as
# its authors do, and its self-training is cut from 2,200 steps for a CPU. The other two papers do not have this corpus.
mode: table
data: {input: webpage, dev: "webpage:valid"}
set: {layers: all}
algorithms:
  - {name: bond, set: {preset: webpage, self_training_steps: 400}}
  - {name: roster, set: {preset: wikigold}}
  - conf-mpu
seeds: 1
