_target_: runner.algos.pwil.Pwil
name: pwil
nearest_pair: false  # true pays by the distance to the nearest pair, with no transport
state_only: false  # true compares states alone, and needs no actions
scale: 5.0  # the reward at no distance
sharpness: 2.0  # how fast it falls with the root mean square distance
action_weight: ${if:${.nearest_pair},0.2,1.0}  # of actions in [-1, 1] beside normalised states
horizon: null  # the steps that use up all pairs; null is the mean length of the expert's episodes
most_pairs: 1000  # of more demonstrations, this many evenly spaced pairs count
bc_weight: 0.0  # above 0, the policy starts from cloning and keeps a cloning term, as in gail
bc_batch_size: 32
bc_start_steps: auto
