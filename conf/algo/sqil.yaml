_target_: runner.algos.sqil.Sqil
name: sqil
bc_weight: 0.0  # above 0, the policy starts from cloning and keeps a cloning term, as in gail
bc_batch_size: 32
bc_start_steps: auto
