"""Constants that trade speed or memory for a little precision, and not one model for another."""

SAMPLE_ROWS, MOST_SAMPLE_ROWS, ROWS_PER_SAMPLED_ROW = 5_000, 20_000, 24  # of a split search
SAMPLE_ATTEMPTS, FEWEST_SAMPLED = 6, 10  # at a cut whose sample meets the leaf minimum
CELLS_SEARCHED, FEWEST_FEATURES = 500_000, 32  # of a wide sparse node
SKETCH_ROWS, SKETCH_MINORITY = 20_000, 100  # for a first model of many rows
SORTED_ROWS, ROWS_FOR_KNOTS = 5_000, 100_000  # for quantiles
MOST_SCORED_ROWS, MOST_FOLDS_OF_COUNTS = 100_000, 10  # of a fold; of a frequency table
RESIDUAL_ROWS, RESIDUAL_STEPS, RESIDUAL_CLASSES = 5_000, 8, 3  # of the regression for dependence
ROWS_MEASURED, FEATURES_MEASURED, UNITS_COMPARED, ORDER_TRIALS = 20_000, 16, 1_000, 2_000
CELLS_AT_ONCE = 4_000_000  # that are sorted together, or kept from a node's fit for its search
MAX_CORE, MAX_CORE_CELLS = 200, 2_000_000  # of a Hessian's complete block
FEWEST_COLUMNS_TO_THIN, NEGLIGIBLE_CURVATURE = 12, 0.1  # for leaving sure rows out of it
NODE_DRIFTS = (0.4, 1.0)  # of a typical logit, that age a node's Hessian: rough fits, tight fits
POWER_ITERATIONS = 6  # for the direction along which levels are ordered
LARGE_CELLS = 100_000  # from which nodes are sampled, and designs held in single precision
TOL_FOR_FLOATS = 0.01  # a tighter tolerance needs doubles
FEW_INDICATORS, COLUMNS_PER_ENTRY = 12, 4  # that are held dense; and more for each listed entry
BINNING_ROWS, BINNING_ROWS_OF_A_LEAF = 5_000, 30  # from which bins are chosen
ROWS_FOR_CURVES = 50_000  # among which ramps are sought
RARE_LEVEL = 0.1  # of the rows: a level that has fewer is listed by row, and gets no column

# Newton's method
ROWS_PER_STARTING_ROW = 8  # of the first steps on a tall table
STARTING_SHARE = 0.01  # of the loss: a decrement under it ends a fit that only starts another
FORCING, MOST_PRODUCTS = 0.03, 15  # at which conjugate gradients stop
HESSIAN_DRIFT = 0.3  # of a typical logit, that ages the joint model's Hessian
LONGEST_STEP = 4.0  # in typical logits: the quadratic model does not hold so far
NEAR_DECREMENT, NEAR_SHARE = 4, 0.1  # under which, or of the loss, priors may be updated
NEGLIGIBLE_CHANGE = 0.05  # of a variance, that is not worth an update of the factor
FACTOR_WORK, FACTOR_WORK_PER_ROW = 1e6, 16.0  # that a complete block of a Hessian may cost
MOST_IN_A_BLOCK, MOST_TIED = 256, 100  # coefficients; and of all classes in one block

# The sample of a Dask collection
SAMPLE_CELLS = 24_000_000
LEAST_SAMPLE_ROWS, MOST_SAMPLED = 20_000, 3_000_000  # rows
RARE_CLASSES_SHARE = 0.2  # of its size, that the classes other than the commonest get at least
RARE_LEVELS_SHARE = 0.1  # that rare levels may add, and far numbers too
FAR_DEVIATIONS = 10.0  # from its column's mean, at the least, for a row to be drawn more often
ROWS_OF_A_RARE_LEVEL = 300
