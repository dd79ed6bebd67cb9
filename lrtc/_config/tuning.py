"""The constants that trade speed or memory for a little precision, each with its reason.

They do not trade one model for another; those that do are in ``method``. A test holds the table
in ``docs/method.md`` to this file.
"""

# --- Samples ---

# From this many cells, samples and single precision save enough time to be used.
LARGE_CELLS = 100_000
# A split search reads at least this many rows of a large node.
SAMPLE_ROWS = 5_000
# It reads at most this many.
MOST_SAMPLE_ROWS = 20_000
# Between those bounds, it reads one row in this many.
ROWS_PER_SAMPLED_ROW = 24
# How often a sample is searched for a cut that meets the leaf minimum on all rows.
SAMPLE_ATTEMPTS = 6
# The leaf minimum is scaled down for a sample, but not below this.
FEWEST_SAMPLED = 10
# The cells of a wide sparse node that are searched. Weaker features are left out.
CELLS_SEARCHED = 500_000
# At least this many of its features are searched.
FEWEST_FEATURES = 32
# The rows that are enough for a first, rough model of a tall table.
SKETCH_ROWS = 20_000
# Such a sample grows until about this many rows lie outside the largest class.
SKETCH_MINORITY = 100
# The rows that are sorted for rough quantiles.
SORTED_ROWS = 5_000
# The rows that are sorted for medians and hinges, which users see.
ROWS_FOR_KNOTS = 100_000
# The rows among whose values the ends of ramps are sought.
ROWS_FOR_CURVES = 50_000
# The most rows that a fold scores.
MOST_SCORED_ROWS = 100_000
# The most folds of a frequency table, since each may need a copy of every row.
MOST_FOLDS_OF_COUNTS = 10
# The rows from which bins are chosen.
BINNING_ROWS = 5_000
# The rows that each leaf has among them, or its bins could be far off.
BINNING_ROWS_OF_A_LEAF = 30

# --- The search for dependence between rows ---

# The rows of the plain regression whose residuals are tested.
RESIDUAL_ROWS = 5_000
# Its Newton steps.
RESIDUAL_STEPS = 8
# The commonest classes whose residuals are read.
RESIDUAL_CLASSES = 3
# The rows on which a design effect is measured.
ROWS_MEASURED = 20_000
# The features on whose slopes it is measured.
FEATURES_MEASURED = 16
# The units that are compared with their nearest neighbours.
UNITS_COMPARED = 1_000
# The comparisons of rows that test for an order.
ORDER_TRIALS = 2_000

# --- Matrices ---

# The cells that are sorted together, or kept from a node's fit for its search.
CELLS_AT_ONCE = 4_000_000
# A tighter tolerance than this needs double precision.
TOL_FOR_FLOATS = 0.01
# A level in a smaller share of the rows is listed by row, and gets no dense column.
RARE_LEVEL = 0.1
# This many indicators are held dense all the same, since a list would save nothing.
FEW_INDICATORS = 12
# Each listed entry of a row costs as much as this many dense columns.
COLUMNS_PER_ENTRY = 4
# The iterations for the direction along which a feature's levels are ordered.
POWER_ITERATIONS = 6

# --- Hessians ---

# The most terms in the complete block of a node's Hessian. Others keep only the diagonal.
MAX_CORE = 200
# The most cells in such blocks.
MAX_CORE_CELLS = 2_000_000
# From this many terms, it pays to leave rows of a certain class out of a Hessian.
FEWEST_COLUMNS_TO_THIN = 12
# A row is left out if it has under this share of the mean curvature.
NEGLIGIBLE_CURVATURE = 0.1
# A node's Hessian is renewed once a typical logit moves this far: rough fits, tight fits.
NODE_DRIFTS = (0.4, 1.0)
# The same for the joint model's Hessian.
HESSIAN_DRIFT = 0.3
# The operations that factoring a complete block of that Hessian may cost.
FACTOR_WORK = 1e6
# What each row adds to that allowance, since the rows cost time anyway.
FACTOR_WORK_PER_ROW = 16.0
# The most coefficients in such a block.
MOST_IN_A_BLOCK = 256
# With more coefficients on a path, each class gets a block of its own.
MOST_TIED = 100

# --- Newton's method ---

# The first steps on a tall table read one row in this many.
ROWS_PER_STARTING_ROW = 8
# A fit that only starts another ends once its decrement is this share of the loss.
STARTING_SHARE = 0.01
# Conjugate gradients stop at this relative residual, since further steps will follow.
FORCING = 0.03
# They also stop after this many products with the Hessian.
MOST_PRODUCTS = 15
# A step of more typical logits is damped, as the quadratic model does not hold so far.
LONGEST_STEP = 4.0
# Under this decrement, a fit is near enough to its optimum to learn the priors.
NEAR_DECREMENT = 4
# So it is under this share of the loss.
NEAR_SHARE = 0.1
# A smaller change of a prior variance is not worth an update of the factor.
NEGLIGIBLE_CHANGE = 0.05

# --- The sample of a Dask collection ---

# The cells of the sample, which must fit in the memory of one process.
SAMPLE_CELLS = 24_000_000
# The fewest rows that it has, however wide the table.
LEAST_SAMPLE_ROWS = 20_000
# The most rows that it has, however narrow the table.
MOST_SAMPLED = 3_000_000
# The classes other than the commonest get at least this share of its size.
RARE_CLASSES_SHARE = 0.2
# Rare levels may add this share to its size, and so may far numbers.
RARE_LEVELS_SHARE = 0.1
# A row is drawn more often only if it is this many deviations from a column's mean.
FAR_DEVIATIONS = 10.0
# The rows that are sought for each rare level, to show its effect.
ROWS_OF_A_RARE_LEVEL = 300

# --- The bands of resample ---

# The training rows over which a feature's effect is averaged.
BAND_ROWS = 300
# The fewest of them from each leaf.
BAND_ROWS_OF_A_LEAF = 12
# The most cells that are scored at once for that.
BAND_CELLS = 2_000_000
# The most levels that get an interval. The commonest do.
BAND_LEVELS = 200
