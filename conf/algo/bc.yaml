name: bc
