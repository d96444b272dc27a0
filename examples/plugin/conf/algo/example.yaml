_target_: red.Red  # red.py is in the folder that the command is run from
name: example
width: 64  # hidden units and outputs of both networks
sigma: 100.0  # how fast the reward falls as the predictor's error grows
learning_rate: 3e-3
batch_size: 256
