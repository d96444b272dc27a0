# @package _global_
# Every method that learns from demonstrations alone, on four tasks and with equal steps.
sweep:
  demos: ???  # a folder with LunarLanderContinuous-v3.npz, Hopper-v5.npz and HalfCheetah-v5.npz
  file: ${sweep.demos}/${env.id}.npz
  tasks:
    pendulum: {steps: 8000, path: "bundled:pendulum", episodes: null, subsample: 1}
    lander: {steps: 20000, path: "${sweep.file}", episodes: null, subsample: 1}
    hopper: {steps: 20000, path: "${sweep.file}", episodes: 4, subsample: 20}
    halfcheetah: {steps: 20000, path: "${sweep.file}", episodes: 4, subsample: 20}
  task: ${sweep.tasks.${hydra:runtime.choices.env}}
total_steps: ${sweep.task.steps}
demos:
  path: ${sweep.task.path}
  episodes: ${sweep.task.episodes}
  subsample: ${sweep.task.subsample}
policy:
  select: last  # so that no method gets further steps in the environment
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: pendulum,lander,hopper,halfcheetah
      +method: bc,plain_gail,gail,airl,pwil,sqil,iq
      seed: 0,1,2,3,4
