"""The rule for each criterion."""

from quickwood.grow.rules.absolute_error import ABSOLUTE_ERROR
from quickwood.grow.rules.divergence import ENTROPY, POISSON
from quickwood.grow.rules.effects import EFFECT
from quickwood.grow.rules.log_rank import LOG_RANK
from quickwood.grow.rules.squares import GINI, SQUARED_ERROR

RULES = {rule.name: rule for rule in (GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR, LOG_RANK, EFFECT)}
RULES |= {"log_loss": ENTROPY, "friedman_mse": SQUARED_ERROR}
