defaults:
  - _self_
  - algo: gail
  - learner: sac
  - env: pendulum
  - device: auto
  - determinism: seeded
  # Tuned values, from the general to the particular. Your own files and the command line win.
  - optional tuned/env: ${env}_${learner}
  - optional tuned/algo: ${algo}_${learner}
  - optional tuned/algo_env: ${algo}_${env}_${learner}
  - sweep: null  # a preset from multirun/sweep
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

name: null  # of the run, in its folder's name, MLflow and reports; null makes one up
tags: {}  # your own labels, as in tags.robot=left-arm
notes: null  # free text
seed: 0  # null draws one and records it
threads: null  # torch's CPU threads; null chooses from the network's size and the usable cores
init_from: null  # a run folder or an SB3 zip, whose policy training starts from
reward_from: null  # with algo=rl: a run folder, whose learned reward replaces the environment's
callbacks: []  # module.function each: it gets every row of metrics, and False ends the run

env:
  id: ???  # as for gymnasium.make, module:Name-v0 included
  kwargs: {}  # passed to gymnasium.make
  wrappers: []  # innermost first; each is module.Class or {name: module.Class, kwargs: {...}}
  subprocess: false  # a process for each environment; pays when a step takes a millisecond
  vector: false  # one batched simulator steps all the copies, as from gymnasium.make_vec
  instances: null  # at most this many are open at once; null is no limit
  probe_steps: 500  # random steps before training, which show how observations scale and move
  robot: false  # env=robot sets it: no random action, and total_steps covers every step
  action_range: 1.1  # a robot's actions stay within this many times the demonstrated range,
  action_change: 2.0  # and this many times the largest demonstrated change; null is no limit
  untrained_start: false  # true lets a robot be moved by a policy that was not cloned first

demos:
  path: null  # a file, a folder, a glob, or a list of those
  episodes: null  # use the first N episodes; null uses all
  subsample: 1  # use every Kth transition of each episode, from a seeded offset
  keys: {}  # the file's names or positions for our fields, such as {observations: my_states}
  ends: null  # terminated or truncated: how episodes end before the step limit, if the file does not say
  time_axis: null  # of stacked arrays: 0 for (steps, environments), 1 for (episodes, steps); null finds it
  actions: null  # current: an action is taken in its row's state; previous: it led there; null checks
  min_return: null  # leave out the episodes with a lower return
  only_successful: false  # leave out the episodes whose success flag is never set
  repair: true  # false takes every row and flag as it is, whatever the observations show

eval:
  every: null  # steps between evaluations; null takes the curve from the candidates' episodes
  episodes: 20  # of the saved policy, of its start and of a random one; 0 plays none
  interim_episodes: null  # of evaluations before the last; null plays fewer if they are long
  max_episode_steps: 10000  # guards against episodes that never end
  random_return: null  # the return that scores 0; null measures it with random actions

policy:
  history: 1  # it sees this many of the latest observations
  chunk: 1  # it gives this many actions at once, which are played in turn
  select: auto  # which one is saved: by success, closest to the demonstrations, by return, or the last
  every: null  # steps between candidates; null is a tenth of the run, and at least 500
  share: 0.25  # of SAC's episodes in training are played by a candidate, without noise
  episodes: null  # that each candidate plays apart from training; null keeps to a quarter of total_steps

checkpoint:
  keep: 2  # the newest this many stay; null keeps all
  every: null  # steps between checkpoints; null is a tenth of the run, 0 only at its end

log:
  every: 500  # steps between lines of metrics.jsonl

tracking:
  enabled: true  # mirror the run folder to MLflow
  uri: null  # null takes MLFLOW_TRACKING_URI, else mlflow.db in the launch folder
  experiment: gail-runner

hydra:
  searchpath: [pkg://runner.multirun]
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}${suffix:${name}}
  sweep:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}${suffix:${name}}-sweep
  # The run writes config.yaml itself. Hydra's copy would hold a tracking URI's password.
  output_subdir: null
  job:
    chdir: false
