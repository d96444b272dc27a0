_target_: runner.algos.bc.Bc
name: bc
