"""The constants that shape a model. ``docs/method.md`` shows where.

Compiled modules read theirs once, at import. Those that only set speed are in ``tuning``.
"""

import math

# Terms
RARE = 18.5  # variance over squared distance from an end, of an indicator of 1 row in 20
SLIVER = 0.2  # of a hinge's interval: a node that has less of it must not get a huge slope
FAR_GAP, GAPS_BEFORE = 20, 4  # so that doses which rise tenfold are no codes, but 99 after 5 is
MOST_CODES = 6  # at each end of a column
FEWEST_ROWS_OF_A_CODE = 2.5  # fewer are outliers
NEAREST_SHARES, REFUTING_ERRORS = (0.1, 0.01), 2.5  # for a signed feature's far value to be a code
FARTHEST_QUANTITY = 100  # widths from the other values, past which a repeated value is a code
LONG_TAIL = 1.5  # decile ranges past an outer decile, from which values get a slope of their own
CURVE_REACH = 0.5  # of its last piece's length, for which a regressor's curve goes on
MOST_DOUBT = 0.5  # a regressor's slope that is this doubtful stops at its range
DOUBT_POWER, LEAST_DOUBT = 3, 1e-3  # with a tenth of that doubt, it goes on for 1,000 widths

# Prices of the joint model: the squared z-score that a coefficient must reach
BASE_PRICE, CHANGE_PRICE = 0.5, 2.5  # most features have some effect, and few differ by segment
RAMP_PRICE = 0.75  # of the widest ramp; finer knots multiply it
SHORT_RAMP_PRICE, STEP_PRICE = 8.0, 12.0  # each is the best of very many
FIRST_BEND_PRICE = 5.0  # so that a straight truth seldom gets a curve
DROP_PRICE, MERGE_PRICE = 0.4, 1.0  # to stay in the finished model, and apart from the next level
LOSS_PER_SIZE = 0.04  # the share of the loss that is worth as much as a share of the coefficients
SIGNIFICANT = 4.0  # a squared z-score of two standard errors

# Its priors
START_VARIANCES = (1.0, 3.0, 0.5, 1.0)  # of base terms, curves, changes, and a split's intercept
MOST_VARIANCE = 300.0  # separable classes would raise it without end
REGRESSION_UNIT = 0.05  # of the target's variance, which stands for a variance of 1 in logits
PULLS = (1.0, 1.0, 0.5)  # in coefficients: on a role's variance, a feature's, and a term's
LEAST_SCALE = 0.05  # of a line's width: a term that hardly varies must not get a huge slope
ALWAYS_SUPPORTED = 2.5  # logits, that an indicator may have however few its rows
NOISE_ROWS = 20  # of the table's noise, that are mixed into a segment's own

# Its splits
SEARCH_CUTS, SEARCH_SLOPES = 31, 48  # first tried for a feature; tested at each cut
SEARCH_PRICE = 2.0  # of a slope in that test
FEWEST_NEARBY = 32  # rows on each side, across which a fitted threshold may move
N_OFFERED = 12  # changes, to each side of a split
COEFFICIENT_CHARGE, CHOICE_CHARGE = 0.5, 0.75  # nats; and a share of the log of the choices
GROWTH_SHARE = 0.3  # of the charge for its cut, that a split must promise to be grown
FIRST_MULTIPLIER, LOWEST_MULTIPLIER = 1.25, 0.5  # of the charge: before any split pays, and after
SURE_SPLITS = 2.0  # after the first, that bring the multiplier halfway down
JOINT_LEVELS = 2  # after which a split moves only its own segment, until the last fit
GROWTH_TOL, GROWTH_TOL_EACH = 2.0, 0.1  # of the Newton decrement, and more for each coefficient
BUDGET_SHARE, BUDGET_STEPS = 0.25, 5  # of the coefficients, dropped at once; then Newton steps
OPTIMISM = 1.5  # nats by which a selected coefficient flatters the training loss

# Refitting a whole tree, and holding it monotone
ENOUGH_TO_CALIBRATE = (30, 10)  # rows, and rows of a class, from which an intercept is not shrunk
STIFFNESS_STEP, MOST_STIFFNESS = 4, 64  # between the ridges tried; the most is worth some 300 rows
REFIT_TOL = 1e-4  # of the Newton decrement, times the root of the number of coefficients
MOST_REFIT_PASSES = 200
MOST_PASSES = 12  # over a Dask collection
SHARE_NOT_WORTH_A_PASS = 0.003  # of the loss: twice what further passes promise to gain
FEWEST_SAMPLED_IN_A_LEAF = 10  # to which a leaf minimum is scaled down for a sample
COEFFICIENT_NATS = 2.0  # what a coefficient must gain, when two fits of one tree are compared
SIGNED_TRIAL_DEPTH = 4  # to which splits on signed features are tried, before they may go deeper
MOST_CONDITIONS = 10_000  # on the jumps between leaves, past which a smaller tree is grown

# A node's model
ROOT_RIDGES = (1.0, 0.01)  # the starting ridge of slopes, and the ridge of the intercept
CHILD_RIDGES = (2.0, 0.25)  # a change is likely smaller than an effect
REGRESSION_FACTOR = 4.0  # a row tells this much more about a mean than about a logit
ROUGH_TOL, TIGHT_TOL = 0.02, 1e-10  # far under a standard error; and scikit-learn's answer
N_UPDATES = 4  # of the ridges, by the evidence; eight overfit small sets
MANY_LEVELS = 16  # past it, a level's own variance is mostly noise, so they share one
MANY_TERMS = 200  # past it, the usual starting ridge fits anything

# A split
FINER_CUTS = 8  # in each further round, around the best
MAX_COUNTED_CUTS = 32  # per feature, in the charge: closer cuts are hardly other trials
MAX_LEVELS_FOR_ALL_SUBSETS = 10  # 511 divisions
MAX_LEVELS_FOR_SLOPES = 1000  # past it, a level has too few sampled rows to show a slope
LEAST_MULTIPLIERS = (0.3, 0.6)  # of its charge, to be grown: to classify, and to regress
LEAST_LOSS, LEAST_NOISE = 1.0, 1e-8  # in nats, and of variance 1: nothing is left to gain
NOISE_LEVELS, NOISE_ERRORS = 30, 3  # CART would spend its splits on so many levels of noise

# The size of the tree
ENOUGH_ROWS, ENOUGH_MINORITY_ROWS = 1_500, 100  # held out; more seldom change the choice
MULTIPLIERS = (math.inf, 3.0, 2.0, 1.5, 1.0, 0.75, 0.5, 0.35, 0.25, 0.15)  # simplest first
SHARES = (0.5, 0.25, 0.0)  # of a leaf's equation that comes from its ancestors
ANCESTORS_SHARE = 0.5  # of that, the share from above the parent
STANDARD_ERRORS = 0.5  # a simpler tree wins if it is this close to the best
GIVEN_FOLD_ERRORS = (1.0, 1.0)  # between folds, for one leaf and for more: sites may disagree
PERIOD_ERRORS = (2.0, 0.0)  # splits must plainly last; how many is then judged as usual
PATIENCE, LEAST_IMPROVEMENT = 2, 0.001  # levels that may fail: a useless split can lead on
FLOOR = 0.001  # on a held-out probability, so that one confident mistake cannot decide
FLOOR_PER_SHARE = 0.05  # of a rare class's share instead, or its risks would all lie under it
ROWS_PER_MULTIPLE = 16  # a handful of rows cannot overrule a split that pays its charge

# Rows that are not independent
LARGEST_UNIT = 32  # rows, or the root of all rows if more: a larger set is a cell of a population
NEGLIGIBLE_SHARE = 0.02  # of the rows: fewer copies do not change a fit
MATCHED_SHARE = 0.5  # of the rows, that must have a match on a key beyond chance
PATTERN_SHARE = 0.35  # of what a unit's residuals share, that the nearest unit may have too
LEAST_DESIGN_EFFECT = 1.1  # under it, a dependence does not change a fit
OCCUPANCY_WINDOW = 32  # gaps over which a column's density is taken as even
ORDER_ERRORS, CONFIRMING_ERRORS = 4.0, 2.5  # for the most alike of many columns; for one more test
FEWEST_RUNS = 16  # the variance of fewer is too uncertain
FEWEST_TICKS = 8  # fewer even steps make no clock, and fewer levels no panel
FEWEST_INDEPENDENT_ROWS = 10  # that a leaf keeps, however many rows a unit has
EVEN_SCATTER, RANDOM_SCATTER, COPIES_SCATTER = 0.25, 0.75, 1.5  # of a table, a sample, and copies
SMALL_COUNTS, LARGE_COUNTS = 4, 16  # the mean at which whole weights stop being plain repeats

# Steps in place of curves may lose this share of the scores' variance.
BINNING_LOSS = 0.025
# An edge may move to a rounder number if that adds at most this share to its two bins' error.
ROUNDING_LOSS = 0.1
# The moves are undone if they turn out to multiply a feature's error by more than this.
WORST_ROUNDING = 1.5
# Edges are first tried between this many slices of a feature.
BIN_SLICES = 40
# Added to a row's p (1 - p), so that bins follow the curve where the classes are separate too.
LEAST_BIN_CURVATURE = 1e-4
