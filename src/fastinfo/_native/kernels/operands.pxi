# What the kernels call the job's operands.

cdef enum:
    LOGITS = INPUT
    PREDICTION = INPUT
    TARGET = SECOND_INPUT
    CLASS_WEIGHT = FACTOR
    POSITIVE_WEIGHT = FACTOR
    VARIANCE = FACTOR
    GRADIENT = OUTPUT
    HESSIAN = SECOND_OUTPUT
    LOSSES = SECOND_OUTPUT  # a pointwise loss that is not reduced

    # Measures of probabilities or counts, such as KL(p || q).
    P_COUNTS = INPUT
    Q_COUNTS = SECOND_INPUT
    # Measures of logits. The first input is q, whose gradient distillation needs.
    Q_LOGITS = INPUT
    P_LOGITS = SECOND_INPUT
