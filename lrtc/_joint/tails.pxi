# Tests whether far rows follow their feature's line: those of a long tail, or of a far value.
#
# The root's coefficients must have been described, so that each has its curvature and slope.


def straighten_tails(Segment root, TermMatrix matrix, double price):
    """Replace each tail's ramp by a line that goes on or stops, whichever fits better.

    The ramp stays if its feature has bends or changes, or if it beats both by `price`, a squared
    z-score. At an infinite price it never stays. A ramp that is replaced loses its variance, and
    keeps a value until the next fit. Returns whether there was any.
    """
    cdef intp i, number
    cdef const Term* term
    cdef dict ramps = {}, lines = {}  # the places of their coefficients: by term, and by feature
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
    """The features that have a bend or a point in the base, or a change anywhere."""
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
    """Decide on one tail. `ramps` and `lines` give the places of the coefficients, by output."""
    cdef bint has_line = lines.keys() == ramps.keys()
    if lines and not has_line and price < INFINITY:
        return False
    cdef intp i
    cdef list of_ramp = [ramps[output] for output in sorted(ramps)]
    cdef list of_line = [lines[output] for output in sorted(lines)]
    cdef const Term* tail = matrix.term + root.coefficient[<intp>of_ramp[0]].term
    cdef Term* line = NULL
    cdef double stops = departure(root, of_ramp, of_ramp, 0), goes_on = INFINITY, reach = 0
    cdef bint is_upper = False
    if has_line:
        line = matrix.term + root.coefficient[<intp>of_line[0]].term
        is_upper = tail.low == line.high
        reach = (tail.high / 2 - tail.low / 2) / (line.high / 2 - line.low / 2)
        # It may go on already. Over a huge reach, a small step would upset the far rows.
        is_short = line.ceiling == 1 if is_upper else line.floor == 0
        if is_short and reach < method.FARTHEST_QUANTITY:
            goes_on = departure(root, of_ramp, of_line, reach)

    cdef double noise = 0
    for i in of_ramp:
        noise += root.coefficient[i].price / method.RAMP_PRICE / len(of_ramp)
    price *= max(noise, 1)
    if not min(stops, goes_on) <= price:
        return False
    for i in of_ramp:
        root.coefficient[i].variance, root.coefficient[i].price = 0, price
    if goes_on < stops:
        extend_line(root, line, of_ramp, of_line, reach, is_upper)
    return True


cdef int extend_line(Segment root, Term* term, list of_ramp, list of_line, double reach,
                     bint is_upper) except -1:
    """Let a line go on along a tail, and take what it adds off the ramp, so that no score changes.

    The next Newton step then drops the rest, and knows how the line must make up for that.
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
        ramp, line = root.coefficient + i, root.coefficient + j
        line.centre += reach * (ramp.centre if is_upper else ramp.centre - 1)
        ramp.value -= reach * line.value * ramp.scale / line.scale
    for segment in root.walk():  # in the tail, the line is no longer constant
        segment.constant_terms = b""
    return 0


cpdef double departure(Segment root, of_term, of_line, double reach) except? -1:
    """Test whether a term's rows have another effect than a line would give them.

    `of_term` and `of_line` are the places of their coefficients, one for each output. The term's
    rows lie `reach` widths along the line. Returns the mean squared z-score.
    """
    cdef const Coefficient* term
    cdef const Coefficient* line
    cdef double factor, excess, error, total = 0
    cdef intp i, j
    for i, j in zip(of_term, of_line):
        term, line = root.coefficient + i, root.coefficient + j
        factor = reach * term.scale / line.scale
        excess = term.slope - term.curvature * factor * line.value
        # The errors are added, since the two estimates may err in opposite directions.
        error = sqrt(term.curvature)
        error += fabs(factor) * term.curvature / sqrt(line.curvature + 1 / line.slab)
        total += (excess / (error + 1e-300)) ** 2
    return total / len(of_term) if total == total else INFINITY
