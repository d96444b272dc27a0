defaults:
  - gail
  - _self_

name: airl
