"""The constants that shape a model, each with its reason.

``docs/method.md`` shows where they act, and a test holds its table of constants
to this file. Compiled modules read theirs once, at import. The constants that only
trade speed for precision are in ``tuning``.
"""

import math

# --- Terms ---

# A number as lopsided as a flag in 1 row of 20 is scaled by its step, not by its deviation.
RARE = 18.5
# The least spread of a ramp, as a share of its interval, so that its slope cannot be huge.
SLIVER = 0.2
# The gap before a code is this many times wider: 99 after 5 is a code, tenfold doses are not.
FAR_GAP = 20
# That gap is compared with this many gaps before it.
GAPS_BEFORE = 4
# The most codes that are sought at each end of a column.
MOST_CODES = 6
# A far value with fewer rows is an outlier, and no code.
FEWEST_ROWS_OF_A_CODE = 2.5
# A signed feature's far value is compared with these shares of the rows nearest to it.
NEAREST_SHARES = (0.1, 0.01)
# It is a code if its outcome contradicts the sign by this many standard errors.
REFUTING_ERRORS = 2.5
# A repeated value this many widths away from the other values is always a code.
FARTHEST_QUANTITY = 100
# A tail that reaches this many decile ranges past an outer decile gets its own slope.
LONG_TAIL = 1.5
# A regressor's curve goes on past its range for at least this share of its last piece.
CURVE_REACH = 0.5
# A regressor's slope whose relative error is this large stops at the training range.
MOST_DOUBT = 0.5
# A surer slope goes on far longer: with a tenth of that error, for 1,000 widths.
DOUBT_POWER = 3
# A floor on that error, so that even an exact line ends somewhere.
LEAST_DOUBT = 1e-3

# --- Prices of the joint model: the squared z-score that a coefficient must reach ---

# For a line or level of the base. It is low, since most features have some effect.
BASE_PRICE = 0.5
# For a change below the root. It is higher, since few effects differ by segment.
CHANGE_PRICE = 2.5
# For the widest ramps. Finer knots multiply it.
RAMP_PRICE = 0.75
# For a short ramp, which is the best of very many.
SHORT_RAMP_PRICE = 8.0
# For a step or a single value, which is the best of even more.
STEP_PRICE = 12.0
# Added for a feature's first bend, so that a straight truth seldom gets a curve.
FIRST_BEND_PRICE = 5.0
# The least that a coefficient must reach to stay in the finished model.
DROP_PRICE = 0.4
# Two levels whose difference does not reach this share one coefficient.
MERGE_PRICE = 1.0
# One per cent more coefficients must take this many per cent off the loss.
LOSS_PER_SIZE = 0.04
# Two standard errors. A coefficient that reaches this always stays.
SIGNIFICANT = 4.0

# --- Priors of the joint model ---

# The first prior variances of base terms, curves, changes, and a child's intercept.
START_VARIANCES = (1.0, 3.0, 0.5, 1.0)
# A cap on a prior variance, which separable classes would raise without end.
MOST_VARIANCE = 300.0
# The share of a numeric target's variance that stands for a variance of 1 in logits.
REGRESSION_UNIT = 0.05
# How many coefficients' worth of shrinkage the variance of a role, a feature and a term gets.
PULLS = (1.0, 1.0, 0.5)
# The least deviation of a line, as a share of its width, so its slope cannot be huge.
LEAST_SCALE = 0.05
# The logits that an indicator may have, however few its rows.
ALWAYS_SUPPORTED = 2.5
# A node's noise is mixed with this many rows of the table's, to steady a small node.
NOISE_ROWS = 20

# --- Splits of the joint model ---

# The quantiles of a feature that are tried first as thresholds.
SEARCH_CUTS = 31
# The most coefficients in the score test of a cut, which bounds its cost.
SEARCH_SLOPES = 48
# A slope counts in that test only beyond this, so that noise does not add up.
SEARCH_PRICE = 2.0
# A change with a lower score test is not offered to a segment, since it is far below its price.
LEAST_SCORE = 0.3
# A fitted threshold may move across at least this many rows on each side.
FEWEST_NEARBY = 32
# The changes that each side of a split gets as candidates.
N_OFFERED = 12
# The nats that a split is charged for each coefficient: what noise would gain.
COEFFICIENT_CHARGE = 0.5
# It is also charged this share of the log of the ways to choose the coefficients.
CHOICE_CHARGE = 0.75
# A split is grown if it promises this share of log(cuts). Pruning is stricter.
GROWTH_SHARE = 0.3
# Until some splits prove real, a split must gain this multiple of its charge.
FIRST_MULTIPLIER = 1.25
# The multiple falls toward this in a table where many splits prove real.
LOWEST_MULTIPLIER = 0.5
# The paying splits, after the first, that bring the multiple halfway down.
SURE_SPLITS = 2.0
# In these first levels all coefficients are refitted. Below, that would be too slow.
JOINT_LEVELS = 2
# The Newton decrement that is close enough while the tree grows.
GROWTH_TOL = 2.0
# What each coefficient adds to that tolerance.
GROWTH_TOL_EACH = 0.1
# The largest share of the coefficients that one round drops for max_coefficients.
BUDGET_SHARE = 0.25
# The Newton steps after such a round.
BUDGET_STEPS = 5
# The nats by which a selected coefficient lowers the training loss by chance.
OPTIMISM = 1.5

# --- Refitting a whole tree, and making it monotone ---

# The rows, and rows of a class, from which a leaf's intercept is not shrunk.
ENOUGH_TO_CALIBRATE = (30, 10)
# The factor between the ridges that a refit tries.
STIFFNESS_STEP = 4
# The largest of those ridges. It weighs as much as some 300 rows.
MOST_STIFFNESS = 64
# The Newton decrement that ends a refit, times the root of the number of coefficients.
REFIT_TOL = 1e-4
# The most passes of a refit over rows in memory.
MOST_REFIT_PASSES = 200
# The most passes over a Dask collection, where each one reads all files.
MOST_PASSES = 12
# Slow passes over partitions end once the decrement is this share of the loss.
SHARE_NOT_WORTH_A_PASS = 0.003
# A leaf minimum is scaled down for a sample of partitions, but not below this.
FEWEST_SAMPLED_IN_A_LEAF = 10
# What each coefficient must gain when two monotone trees are compared.
COEFFICIENT_NATS = 2.0
# Splits on signed features are first tried to this depth, as more are slow to mend.
SIGNED_TRIAL_DEPTH = 4
# With more conditions on the jumps between leaves, a smaller tree is grown.
MOST_CONDITIONS = 10_000

# --- The model of a node that is fitted by itself ---

# The starting ridge of the root's slopes, and the ridge of its intercept.
ROOT_RIDGES = (1.0, 0.01)
# The same for a child. They are higher, as a change is likely smaller than an effect.
CHILD_RIDGES = (2.0, 0.25)
# Multiplies a regressor's ridges: a row tells more about a mean than about a logit.
REGRESSION_FACTOR = 4.0
# The default Newton decrement, whose error is far under a standard error.
ROUGH_TOL = 0.02
# The decrement with a numeric alpha, where the answer must be scikit-learn's.
TIGHT_TOL = 1e-10
# How often the ridges are learnt from the evidence. Eight updates overfit small sets.
N_UPDATES = 4
# With more levels, each one's own variance is mostly noise, so they share one.
MANY_LEVELS = 16
# With more lines, the usual starting ridge fits anything, so they share a variance too.
MANY_TERMS = 200

# --- The search for a split ---

# Each further round tries cuts this many times closer together, around the best one.
FINER_CUTS = 8
# The most cuts of a feature that the charge counts. Closer cuts are nearly the same.
MAX_COUNTED_CUTS = 32
# CART's criteria try every division of so few levels: at most 511.
MAX_LEVELS_FOR_ALL_SUBSETS = 10
# With more levels, each has too few sampled rows to show a slope.
MAX_LEVELS_FOR_SLOPES = 1000
# The share of its charge that a split must gain to be grown: classes, then numbers.
LEAST_MULTIPLIERS = (0.3, 0.6)
# A node whose loss is under this many nats has nothing left to gain.
LEAST_LOSS = 1.0
# Neither has a node whose residual variance is this share of the target's.
LEAST_NOISE = 1e-8
# From this many levels, CART would split on noise, so a feature must pass a test first.
NOISE_LEVELS = 30
# The standard errors by which it must pass that chi-square test.
NOISE_ERRORS = 3

# --- The size of the tree, on held-out rows ---

# Folds are added until this many rows are held out. More seldom change the choice.
ENOUGH_ROWS = 1_500
# This many of them must lie outside the largest class.
ENOUGH_MINORITY_ROWS = 100
# The multiples of its charge that a split may be asked to gain, simplest tree first.
MULTIPLIERS = (math.inf, 3.0, 2.0, 1.5, 1.0, 0.75, 0.5, 0.35, 0.25, 0.15)
# The shares of a leaf's equation that may come from its ancestors.
SHARES = (0.5, 0.25, 0.0)
# Of such a share, this part comes from above the parent.
ANCESTORS_SHARE = 0.5
# A simpler tree wins if it is this close to the best.
STANDARD_ERRORS = 0.5
# The same between the user's folds, for one leaf and for more: sites may disagree.
GIVEN_FOLD_ERRORS = (1.0, 1.0)
# The same between periods. Splits must clearly last; their number is judged as usual.
PERIOD_ERRORS = (2.0, 0.0)
# The levels in a row that may fail, since a useless split can lead to a good one.
PATIENCE = 2
# A level fails unless it takes this share off the best held-out loss.
LEAST_IMPROVEMENT = 0.001
# Added to a held-out probability, so that one confident mistake cannot decide.
FLOOR = 0.001
# A rare class gets this part of its share instead, or the floor would hide its risks.
FLOOR_PER_SHARE = 0.05
# Each multiple of the charge needs this many rows, so a handful cannot veto a split.
ROWS_PER_MULTIPLE = 16

# --- Rows that are not independent ---

# A set with more rows, and over the root of all rows, is a population and not a unit.
LARGEST_UNIT = 32
# Copies that make up less of the rows do not change a fit.
NEGLIGIBLE_SHARE = 0.02
# A key needs a match, beyond chance, for this share of the rows.
MATCHED_SHARE = 0.5
# If the nearest unit shares more of a unit's residual, that is a pattern in the key.
PATTERN_SHARE = 0.35
# A smaller design effect does not change a fit.
LEAST_DESIGN_EFFECT = 1.1
# A column's density is taken as even over this many gaps between its values.
OCCUPANCY_WINDOW = 32
# The standard errors that show an order. They are many, as the best column is taken.
ORDER_ERRORS = 4.0
# The standard errors for any single further test.
CONFIRMING_ERRORS = 2.5
# The fewest runs of rows whose variance is measured. That of fewer is too uncertain.
FEWEST_RUNS = 16
# Fewer even steps make no clock, and fewer levels no panel.
FEWEST_TICKS = 8
# The rows' worth that a leaf keeps, however many rows a unit has.
FEWEST_INDEPENDENT_ROWS = 10
# Rows that fill their cells more evenly than this are a frequency table.
EVEN_SCATTER = 0.25
# Rows that fill them less evenly than this are a sample.
RANDOM_SCATTER = 0.75
# Rows that fill them as unevenly as this may be copies.
COPIES_SCATTER = 1.5
# Whole weights with a mean up to this are read as repeated rows.
SMALL_COUNTS = 4
# From this mean they are read as relative weights, and in between as partly both.
LARGE_COUNTS = 16

# --- Refits on half-samples ---

# Half the rows hold half the evidence, so their prices are cut. At 0.5, noise gets in too.
HALF_PRICE = 0.65
# The factor on the threshold of a refit's last drop. A weak term that every refit drops would seem
# to be surely 0.
HALF_DROP = 0.4
# Rows that are like their neighbours go to the halves in this many runs.
HALVED_RUNS = 32
# Two splits are the same if their sides correlate at least this well.
SAME_SPLIT = 0.5

# --- Binning ---

# Steps in place of curves may lose this share of the scores' variance.
BINNING_LOSS = 0.025
# An edge may move to a rounder number if that adds this share to its two bins' error.
ROUNDING_LOSS = 0.1
# The moves are undone if they turn out to multiply a feature's error by more than this.
WORST_ROUNDING = 1.5
# Edges are first tried between this many slices of a feature.
BIN_SLICES = 40
# Added to p (1 - p), so that bins also follow a curve where the class is certain.
LEAST_BIN_CURVATURE = 1e-4
