# Tests whether extreme rows follow their feature's line: those of a long tail, or of a far value.
#
# Call `Solver.describe` first, so that each of the root's coefficients has its curvature and slope.
# See "Long tails" and "Codes" in docs/method.md.


def straighten_tails(Segment root, TermMatrix matrix, double price):
    """Drop each tail's ramp that is not needed, and return whether any was dropped.

    The feature's line then continues along the tail or stays flat, whichever fits better. A ramp
    stays if its feature has bends or changes, or if its squared z-score against both choices is
    over `price`. At an infinite price, no ramp stays. A dropped ramp gets a variance of 0, but
    keeps a value until the next fit.
    """
    cdef intp i, number
    cdef const Term* term
    cdef dict ramps = {}, lines = {}  # indices of coefficients: by term, and by feature
    for i in range(root.n_coefficients):
        number = root.coefficient[i].term
        term = matrix.term + number
        if term.kind == TAIL:
            ramps.setdefault(number, {})[root.coefficient[i].output] = i
        elif term.kind == LINE:
            lines.setdefault(term.feature, {})[root.coefficient[i].output] = i
    shaped = shaped_features(root, matrix) if ramps and price < INFINITY else ()
    has_changed = False
    for number in sorted(ramps):
        feature = matrix.term[number].feature
        if feature not in shaped:
            has_changed |= straighten(root, matrix, ramps[number], lines.get(feature, {}), price)
    return has_changed


cdef set shaped_features(Segment root, TermMatrix matrix):
    """Return the features that have a bend or a point in the base, or a change anywhere."""
    cdef set features = set()
    cdef Segment segment
    cdef const Term* term
    cdef intp i
    for segment in root.walk():
        for i in range(segment.n_coefficients):
            term = matrix.term + segment.coefficient[i].term
            if term.kind > TAIL or segment is not root:
                features.add(term.feature)
    return features


cdef bint straighten(Segment root, TermMatrix matrix, dict ramps, dict lines,
                     double price) except -1:
    """Test one tail as `straighten_tails` describes, and return whether its ramp was dropped.

    `ramps` and `lines` map each output to the index of its coefficient in the root.
    """
    cdef bint has_line = lines.keys() == ramps.keys()
    if lines and not has_line and price < INFINITY:
        return False
    cdef intp i
    cdef list of_ramp = [ramps[output] for output in sorted(ramps)]
    cdef list of_line = [lines[output] for output in sorted(lines)]
    cdef const Term* tail = matrix.term + root.coefficient[<intp>of_ramp[0]].term
    cdef Term* line = NULL
    cdef double z2_flat = departure(root, of_ramp, of_ramp, 0)
    cdef double z2_extended = INFINITY
    cdef double reach = 0
    cdef bint is_upper = False
    if has_line:
        line = matrix.term + root.coefficient[<intp>of_line[0]].term
        is_upper = tail.low == line.high
        reach = (tail.high / 2 - tail.low / 2) / (line.high / 2 - line.low / 2)
        # The line may already cover the tail. And if the tail is huge, a small change of the
        # slope would move its rows too far.
        is_short = line.ceiling == 1 if is_upper else line.floor == 0
        if is_short and reach < method.FARTHEST_QUANTITY:
            z2_extended = departure(root, of_ramp, of_line, reach)

    cdef double noise = 0
    for i in of_ramp:
        noise += root.coefficient[i].price / method.RAMP_PRICE / len(of_ramp)
    price *= max(noise, 1)
    if not min(z2_flat, z2_extended) <= price:
        return False
    for i in of_ramp:
        root.coefficient[i].variance, root.coefficient[i].price = 0, price
    if z2_extended < z2_flat:
        extend_line(root, line, of_ramp, of_line, reach, is_upper)
    return True


cdef int extend_line(Segment root, Term* term, list of_ramp, list of_line, double reach,
                     bint is_upper) except -1:
    """Extend the line `term` along a tail that is `reach` times as wide as the line.

    What the line gains is subtracted from the tail's ramp, so that no score changes. The next
    Newton step then drops the rest of the ramp, and adjusts the line to make up for it.
    """
    cdef Coefficient* ramp
    cdef Coefficient* line
    cdef Segment segment
    cdef intp i, j
    if is_upper:
        term.ceiling += reach
    else:
        term.floor -= reach
    for i, j in zip(of_ramp, of_line):
        ramp = root.coefficient + i
        line = root.coefficient + j
        line.centre += reach * (ramp.centre if is_upper else ramp.centre - 1)
        ramp.value -= reach * line.value * ramp.scale / line.scale
    for segment in root.walk():  # in the tail, the line is no longer constant
        segment.constant_terms = b""
    return 0


cpdef double departure(Segment root, of_term, of_line, double reach) except? -1:
    """Return the squared z-score of a term's effect against the effect that a line predicts.

    `of_term` and `of_line` index the root's coefficients, one for each output, and the result is
    the mean over the outputs. The line predicts `reach` times its own rise. So a `reach` of 0 tests
    the term's effect against 0.
    """
    cdef const Coefficient* term
    cdef const Coefficient* line
    cdef double factor, excess, error, total = 0
    cdef intp i, j
    for i, j in zip(of_term, of_line):
        term = root.coefficient + i
        line = root.coefficient + j
        factor = reach * term.scale / line.scale
        excess = term.slope - term.curvature * factor * line.value
        # The errors are added, since the two estimates may err in opposite directions.
        error = sqrt(term.curvature)
        error += fabs(factor) * term.curvature / sqrt(line.curvature + 1 / line.slab)
        total += (excess / (error + 1e-300)) ** 2
    return total / len(of_term) if total == total else INFINITY
