"""What the kernels and their torch twins must agree on. This module alone needs no Numba."""

import math

# A transition's row is its observation (D), action (A) and next observation (D), and these columns.
TERMINATED, ENDED, REWARD = -3, -2, -1
TAIL = TERMINATED  # where the vectors end

BETA_1, BETA_2 = 0.9, 0.999  # Adam's
LAYER_NORM_EPSILON = 1e-5
HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
LOG_STD_MIN, LOG_STD_MAX, SQUASH_EPSILON = -20, 2, 1e-6  # as in SB3's squashed Gaussian

# The absorbing state is zeros with this in a last column of its own. Normalised inputs have the
# expert at zero, so with a flag of 1 it would look like the expert, and falling over would pay.
ABSORBING_FLAG = 10.0
# The penalty that keeps a discriminator from memorising scarce data also blinds it to small
# differences. So its weight may ease while the expert's mean logit leads by less than this.
WANTED_GAP, EASING_RATE = 1.0, 0.02
# A group lasso leaves smaller weights alone. It would take them on to denormal numbers.
PRUNED = 1e-6
# The robust cloning loss of a row with the squared error m is e log(1 + m / (KNEE × e)).
KNEE = 0.02
