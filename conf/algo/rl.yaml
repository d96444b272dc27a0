_target_: runner.algos.rl.Rl
name: rl
