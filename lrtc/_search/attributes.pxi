# The textbook scores of every attribute (feature) of a node, by all four criteria in one pass.
#
# This file is part of `_splitter.pyx`, and chooses the splits of a multiway tree. A categorical
# attribute gets a branch for each level, and a numeric one gets two branches.
#
# The logistic criterion needs no fit. A logistic regression on one attribute has a parameter per
# branch, so as its ridge goes to 0 its probabilities become the branches' class shares. Its
# accuracy is then that of their majorities, and its log loss falls as the information gain rises.


cdef enum:  # as in CRITERIA
    LOGISTIC
    INFORMATION_GAIN
    GAIN_RATIO
    GINI_GAIN
    N_CRITERIA


cdef struct NodeColumns:  # a node's rows, and their columns laid out as in SortedColumns
    intp n_rows
    const int32_t* row
    const uint32_t* entries


cdef struct Purity:  # sums over the branches; w_k is a class's weight in one, and w their total
    double right  # the largest w_k
    double classes  # w_k log w_k
    double sizes  # w log w
    double squares  # w_k^2 / w


cdef struct Cutoff:  # a cut of a numeric attribute
    double merit
    Purity purity
    intp index  # in the sorted column, of the first row on the right; -1 if there is no cut
    double count  # to its left
    bint missing_left


cdef struct Attribute:
    double shown[N_CRITERIA]  # each criterion's score of its own best cut
    double scores[N_CRITERIA]  # of the division that the deciding criterion would make
    bint is_scored, is_allowed
    Cutoff cut
    intp n_cuts, n_present


cdef struct Division:  # a split, for code without the GIL
    intp column, feature, n_branches, n_levels  # the last is negative for a number
    int32_t fallback
    bint has_gaps
    double threshold, gain, n_cuts


cdef struct ColumnScratch:
    double* sums
    int32_t* slot_of_code


cdef int32_t STOP = tree.STOP
cdef intp MAX_COUNTED_CUTS = method.MAX_COUNTED_CUTS
cdef double TOLERANCE = 1e-9


cdef enum:  # the measures that each choose a cut; the gain ratio uses entropy's
    BY_ERRORS
    BY_ENTROPY
    BY_GINI
    N_CUTS


cdef enum:
    WORK_PER_CELL = 40

cdef intp[4] CUT_OF_CRITERION = [BY_ERRORS, BY_ENTROPY, BY_ENTROPY, BY_GINI]


cdef inline double x_log_x(double x, const double* known) noexcept nogil:
    """Return x log x. If the table `known` is given, x is a whole number and is looked up."""
    if known:
        return known[<intp>x]
    return x * log(x) if x > 0 else 0


cdef inline void add_branch(Purity* purity, const double* classes, intp n_classes,
                            const double* known) noexcept nogil:
    """Add one branch to `purity`, given the weight of each of its `classes`."""
    cdef double weight = 0, most = 0, squares = 0
    cdef intp k
    for k in range(n_classes):
        weight += classes[k]
        most = max(most, classes[k])
        squares += classes[k] * classes[k]
        purity.classes += x_log_x(classes[k], known)
    purity.right += most
    purity.sizes += x_log_x(weight, known)
    purity.squares += squares / max(weight, 1e-200)


cdef inline double merit_of(Purity purity, intp kind, double per_weight) noexcept nogil:
    """Return how good a cut is by one `kind` of measure. Higher is better.

    Entropy breaks the ties between cuts that get equally many rows right.
    """
    if kind == BY_ERRORS:
        return purity.right + 0.01 * per_weight * (purity.classes - purity.sizes)
    return purity.classes - purity.sizes if kind == BY_ENTROPY else purity.squares


cdef inline bint is_better(const double* scores, const double* best, intp criterion) noexcept nogil:
    """Return whether `scores` beat `best` by the criterion.

    Logistic ties go to the lower log loss, which is the higher information gain.
    """
    if criterion == LOGISTIC and fabs(scores[LOGISTIC] - best[LOGISTIC]) <= TOLERANCE:
        criterion = INFORMATION_GAIN
    return scores[criterion] - best[criterion] > TOLERANCE


@cython.final
cdef class AttributeSearch(Workspace):
    """Finds the best attribute to split on, for the rows of `columns` or any part of them.

    `criterion` is an index into CRITERIA. Each branch needs a count of `min_leaf`.
    """

    cdef SortedColumns columns
    cdef Targets targets
    cdef double min_leaf
    cdef intp criterion
    cdef const double* x_log_xs  # of each whole number, if every row weighs 1
    cdef Attribute* attributes
    cdef ColumnScratch* scratch  # by thread

    # The node that is being searched. Its classes are numbered among those that it has.
    cdef NodeColumns part
    cdef intp n_classes
    cdef int32_t* label
    cdef int32_t* label_of_class
    cdef double* weight  # with class weights; NULL if all are 1
    cdef double* count  # for leaf minimums; NULL if all are 1
    cdef double* total
    cdef double total_weight, total_count
    cdef Purity whole

    def __init__(self, SortedColumns columns, Targets targets, intp criterion, double min_leaf):
        cdef intp i, n = columns.n_rows
        cdef double* known
        self.columns = columns
        self.targets = targets
        self.criterion = criterion
        self.min_leaf = min_leaf * (1 - 1e-12)
        self.attributes = <Attribute*>self.take(columns.n_columns * sizeof(Attribute))
        self.label = self.ints(n)
        self.label_of_class = self.ints(targets.n_classes)
        self.total = self.doubles(targets.n_classes)
        if targets.weight and not targets.counts_rows:
            self.count = self.doubles(n)
        if targets.weight or targets.class_weight:
            self.weight = self.doubles(n)
        else:
            self.x_log_xs = known = self.doubles(n + 1)
            for i in range(n + 1):
                known[i] = x_log_x(i, NULL)
        self._make_scratch()

    cdef int _make_scratch(self) except -1:
        """Allocate the sums and the slots of levels for each thread."""
        cdef intp n_codes = 0
        cdef intp n = self.columns.n_rows
        cdef intp n_classes = self.targets.n_classes
        cdef intp j
        cdef intp seats = n_seats(<double>WORK_PER_CELL * n * self.columns.n_columns)
        for j in range(self.columns.n_columns):
            n_codes = max(n_codes, self.levels_of(j))
        cdef intp n_sums = max(min(n_codes, n) * (n_classes + 1), 3 * n_classes)
        self.scratch = <ColumnScratch*>self.take(seats * sizeof(ColumnScratch))
        for j in range(seats):
            self.scratch[j] = ColumnScratch(self.doubles(n_sums), self.ints(n_codes))
        return 0

    cdef intp levels_of(self, intp column) noexcept nogil:
        return self.columns.levels_of[self.columns.feature[column]]

    def best_split(self, table):
        """Return the best `Split` of all the rows, or None if there is none.

        If `table` is given, as (n_features, 4), it gets the scores of each feature that has any.
        """
        cdef NodeColumns part = NodeColumns(self.columns.n_rows, self.columns.row,
                                            self.columns.entries)
        cdef double* scores = NULL if table is None else <double*>doubles_of(table)
        cdef Division division
        cdef bint found
        with nogil:
            found = self.divide(part, scores, &division)
        if not found:
            return None
        cdef Split split = Split(division.feature, division.threshold, division.fallback)
        if division.n_levels > 0:
            split.level_branch = new_ints(division.n_levels)
            self.list_branches(&division, <int32_t*>ints_of(split.level_branch))
        split.n_branches = division.n_branches
        split.gain = division.gain
        split.n_cuts = division.n_cuts
        return split

    cdef int divide(self, NodeColumns part, double* table, Division* division) except -1 nogil:
        """Score every attribute on `part`, and write the best to `division`.

        Returns whether any attribute can split the rows. `table` is as in `best_split`, or NULL. If
        the best attribute is categorical, call `list_branches` next.
        """
        cdef intp j, n_cuts = 0, n_columns = self.columns.n_columns
        cdef const Attribute* own
        cdef const Attribute* best = NULL
        self.part = part
        self._read_labels()
        share(score_column, <void*>self, n_columns, <double>WORK_PER_CELL * part.n_rows * n_columns)
        for j in range(n_columns):
            own = self.attributes + j
            n_cuts += min(own.n_cuts, MAX_COUNTED_CUTS)
            if table and own.is_scored:
                memcpy(table + self.columns.feature[j] * N_CRITERIA, own.shown, sizeof(own.shown))
            if own.is_allowed and (not best or is_better(own.scores, best.scores, self.criterion)):
                best = own
        if not best:
            return False
        j = best - self.attributes
        division[0] = Division(j, self.columns.feature[j], 2, self.levels_of(j), STOP, False, 0,
                               0, 1)
        division.gain = best.scores[GINI_GAIN if self.criterion == GINI_GAIN else INFORMATION_GAIN]
        division.gain *= self.total_weight
        if division.n_levels < 0:
            division.n_cuts = max(n_cuts, 1)  # a cut with the gaps on the left is not counted
            self._place_threshold(division)
        return True

    cdef void list_branches(self, Division* division, int32_t* level_branch) noexcept nogil:
        """Give each level that the node has a branch, in the order of their codes.

        Other levels get STOP in `level_branch`. This also sets `division.n_branches`.
        """
        cdef const uint32_t* codes = self.part.entries + division.column * self.part.n_rows
        cdef int32_t is_present, n = 0
        cdef intp i
        memset(level_branch, 0, division.n_levels * sizeof(int32_t))
        for i in range(self.part.n_rows):
            level_branch[codes[i]] = 1
        for i in range(division.n_levels):
            is_present = level_branch[i]
            level_branch[i] = n if is_present else STOP
            n += is_present
        division.n_branches = n

    cdef void _read_labels(self) noexcept nogil:
        """Read the labels and weights of the current node, and sum them by class."""
        cdef intp i, k, row, n = 0
        cdef double weight = 1
        memset(self.label_of_class, -1, self.targets.n_classes * sizeof(int32_t))
        fill(self.total, self.targets.n_classes, 0)
        self.total_count = 0 if self.count else self.part.n_rows
        for i in range(self.part.n_rows):
            row = self.part.row[i]
            k = <intp>self.targets.value[row]
            if self.label_of_class[k] < 0:
                self.label_of_class[k] = n
                n = n + 1
            self.label[i] = self.label_of_class[k]
            if self.weight:
                self.weight[i] = weight = self.targets.count(row, NULL) * self.targets.cost(row)
            if self.count:
                self.count[i] = self.targets.count(row, NULL)
                self.total_count += self.count[i]
            self.total[self.label[i]] += weight
        self.n_classes = n
        self.total_weight = 0
        self.whole = Purity(0, 0, 0, 0)
        for k in range(n):
            self.total_weight += self.total[k]
        add_branch(&self.whole, self.total, n, self.x_log_xs)

    cdef double _value(self, intp column, intp index) noexcept nogil:
        cdef intp position = self.part.entries[column * self.part.n_rows + index] >> 1
        return self.columns.cells.at(self.part.row[position], self.columns.feature[column])

    cdef intp _count_present(self, intp column) noexcept nogil:
        """Return how many rows of the current node have a number in the column, by bisection."""
        cdef intp middle, low = 0, high = self.part.n_rows
        cdef double x
        if self.columns.n_present[column] == self.columns.n_rows:
            return high
        while low < high:
            middle = (low + high) >> 1
            x = self._value(column, middle)
            low, high = (middle + 1, high) if x == x else (low, middle)
        return low

    cdef void _score_numbers(self, intp column, Attribute* attribute,
                             double* sums) noexcept nogil:
        """Find each criterion's best cut of a numeric column, and fill in `attribute`.

        Missing numbers are tried on the right, by themselves, and on the left.
        """
        cdef intp k, n = self.part.n_rows
        cdef const uint32_t* order = self.part.entries + column * n
        cdef Cutoff cuts[N_CUTS]
        cdef double scores[N_CRITERIA]
        if not has_changes(order, n):
            return
        for k in range(N_CUTS):  # a cut that gains nothing may still open the way to one that does
            cuts[k].merit = -1e300
            cuts[k].index = -1
        cdef intp n_present = self._count_present(column)
        attribute.n_cuts = scan(self, order, min(n_present + 1, n), n, cuts, sums)
        if 1 < n_present < n:
            scan(self, order, n_present, n_present, cuts, sums)
        if cuts[0].index < 0:
            return
        attribute.is_scored = attribute.is_allowed = True
        attribute.cut = cuts[CUT_OF_CRITERION[self.criterion]]
        attribute.n_present = n_present
        self._describe(attribute.cut.purity, attribute.scores)
        for k in range(N_CRITERIA):
            if k != GAIN_RATIO:
                self._describe(cuts[CUT_OF_CRITERION[k]].purity, scores)
            attribute.shown[k] = scores[k]

    cdef void _score_levels(self, intp column, Attribute* attribute,
                            ColumnScratch* scratch) noexcept nogil:
        """Score a branch for each level of a categorical column, and fill in `attribute`.

        Only the levels present get a slot, so the work does not grow with the others.
        """
        cdef const uint32_t* codes = self.part.entries + column * self.part.n_rows
        cdef intp i, n = 0, stride = self.n_classes + 1
        cdef int32_t* slot = scratch.slot_of_code
        cdef double* own
        cdef double least = INFINITY
        cdef Purity purity = Purity(0, 0, 0, 0)
        if are_equal(codes, self.part.n_rows):
            return
        for i in range(self.part.n_rows):
            slot[codes[i]] = -1
        for i in range(self.part.n_rows):
            if slot[codes[i]] < 0:
                fill(scratch.sums + n * stride, stride, 0)
                slot[codes[i]] = n
                n = n + 1
            own = scratch.sums + slot[codes[i]] * stride
            own[self.label[i]] += self.weight[i] if self.weight else 1
            own[self.n_classes] += self.targets.count(self.part.row[i], NULL)
        for i in range(n):
            add_branch(&purity, scratch.sums + i * stride, self.n_classes, self.x_log_xs)
            least = min(least, scratch.sums[i * stride + self.n_classes])
        attribute.is_scored = True
        attribute.is_allowed = least >= self.min_leaf
        self._describe(purity, attribute.scores)
        memcpy(attribute.shown, attribute.scores, sizeof(attribute.shown))

    cdef void _describe(self, Purity purity, double* scores) noexcept nogil:
        """Write the four scores of a division with that `purity`.

        They are its accuracy, its information gain in bits, that gain over the entropy of the
        branches' sizes, and its drop in gini.
        """
        cdef double weight = self.total_weight
        cdef double spread = self.whole.sizes - purity.sizes
        cdef double gain = max(purity.classes - self.whole.classes + spread, 0)
        scores[LOGISTIC] = purity.right / weight
        scores[INFORMATION_GAIN] = gain / (weight * log(2))
        scores[GAIN_RATIO] = min(gain / spread, 1) if spread > 0 else 0  # over 1 only by rounding
        scores[GINI_GAIN] = max(purity.squares - self.whole.squares, 0) / weight

    cdef void _place_threshold(self, Division* division) noexcept nogil:
        """Set the threshold halfway between the values beside the cut, and the side for NaN.

        If the node has no missing numbers, they follow the side with the larger count.
        """
        cdef const Attribute* own = self.attributes + division.column
        cdef double below = self._value(division.column, own.cut.index - 1)
        cdef double above = self._value(division.column, own.cut.index)
        cdef double middle = below / 2 + above / 2
        division.threshold = middle if below <= middle < above else below
        if above != above:
            division.threshold = INFINITY
        division.has_gaps = own.n_present < self.part.n_rows
        division.fallback = (not own.cut.missing_left if division.has_gaps
                             else beats(self.total_count, 2 * own.cut.count))


cdef void score_column(void* context, intp column, intp seat) noexcept nogil:
    cdef Attribute* attribute = (<AttributeSearch>context).attributes + column
    cdef ColumnScratch* scratch = (<AttributeSearch>context).scratch + seat
    attribute.is_scored = False
    attribute.is_allowed = False
    attribute.n_cuts = 0
    if (<AttributeSearch>context).levels_of(column) < 0:
        (<AttributeSearch>context)._score_numbers(column, attribute, scratch.sums)
    else:
        (<AttributeSearch>context)._score_levels(column, attribute, scratch)


cdef inline bint has_changes(const uint32_t* order, intp n) noexcept nogil:
    cdef uint32_t flags = 0
    cdef intp i
    for i in range(1, n):
        flags |= order[i]
    return flags & 1


cdef inline bint are_equal(const uint32_t* codes, intp n) noexcept nogil:
    cdef intp i
    for i in range(1, n):
        if codes[i] != codes[0]:
            return False
    return True


cdef intp scan(AttributeSearch search, const uint32_t* order, intp end, intp first_on_left,
               Cutoff* cuts, double* sums) noexcept nogil:
    """Try the cuts among the first `end` entries of `order`. Return how many were tried.

    `cuts` keeps the best by each measure. The entries from `first_on_left` on are missing numbers
    that start on the left.
    """
    if search.weight:
        return scan_as(True, search.n_classes, search, order, end, first_on_left, cuts, sums)
    if search.n_classes == 2:
        return scan_as(False, 2, search, order, end, first_on_left, cuts, sums)
    return scan_as(False, search.n_classes, search, order, end, first_on_left, cuts, sums)


cdef inline intp scan_as(const bint is_weighted, const intp n_classes, AttributeSearch search,
                         const uint32_t* order, intp end, intp first_on_left, Cutoff* cuts,
                         double* left) noexcept nogil:
    """Do the work of `scan`. Constant arguments let the compiler specialise the loop."""
    cdef const int32_t* label = search.label
    cdef const double* known = <const double*>NULL if is_weighted else search.x_log_xs
    cdef double count = 0
    cdef double least = search.min_leaf
    cdef double most = search.total_count - least
    cdef double merit, per_weight = 1 / search.total_weight
    cdef intp i, k, position, n = search.part.n_rows, n_cuts = 0
    cdef Purity purity
    fill(left, n_classes, 0)
    fill(left + n_classes, n_classes, -1)
    for i in range(first_on_left - n, end - 1):  # from below 0, those that start on the left
        position = order[i if i >= 0 else n + i] >> 1
        left[label[position]] += search.weight[position] if is_weighted else 1
        count += search.count[position] if is_weighted and search.count else 1
        if i < 0 or not order[i + 1] & 1 or not least <= count <= most:
            continue
        purity = purity_of_sides(is_weighted, n_classes, left, search.total, known)
        n_cuts += 1
        for k in range(N_CUTS):
            merit = merit_of(purity, k, per_weight)
            if merit > cuts[k].merit and beats(merit, cuts[k].merit):
                cuts[k] = Cutoff(merit, purity, i + 1, count, first_on_left < n)
    return n_cuts


cdef inline Purity purity_of_sides(const bint is_weighted, const intp n_classes, double* left,
                                   const double* total, const double* known) noexcept nogil:
    """Return the purity of a cut, from the class weights on its `left` and in `total`.

    With weights, logarithms cannot be looked up. So each class's are cached in the memory after
    `left`, until its weight on the left changes.
    """
    cdef double* seen = left + n_classes
    cdef double* kept = seen + n_classes
    cdef double a, b, size_a = 0, size_b = 0, most_a = 0, most_b = 0, square_a = 0, square_b = 0
    cdef double classes = 0
    cdef intp k
    for k in range(n_classes):
        a = left[k]
        b = total[k] - left[k]
        size_a = size_a + a
        most_a = max(most_a, a)
        square_a = square_a + a * a
        size_b = size_b + b
        most_b = max(most_b, b)
        square_b = square_b + b * b
        if is_weighted and seen[k] != a:
            seen[k] = a
            kept[k] = x_log_x(a, NULL) + x_log_x(b, NULL)
        classes += kept[k] if is_weighted else known[<intp>a] + known[<intp>b]
    return Purity(most_a + most_b, classes, x_log_x(size_a, known) + x_log_x(size_b, known),
                  square_a / max(size_a, 1e-200) + square_b / max(size_b, 1e-200))
