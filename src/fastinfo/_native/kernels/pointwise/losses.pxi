# Losses of one prediction and one target. Each is a step that ends in record_loss, and a row.

from fastinfo._native.maths.elementary cimport (
    LOG_TAU, Logistic, exp, log, log1p, logistic, or_nan, staged_log, weighted,
)


cdef inline void squared_error_step(const Cursor* at, Totals* totals) noexcept nogil:
    residual: Lanes = read(at, PREDICTION) - read(at, TARGET)
    record_loss(at, totals, loss=residual * residual, gradient=residual + residual)


register_loss("squared_error", loss_with(squared_error_step, 0), cost=0.5)


cdef struct Binary:
    Lanes loss, gradient, hessian


cdef inline Binary binary(const Cursor* at, Totals* totals) noexcept nogil:
    """w y softplus(-x) + (1 - y) softplus(x), where softplus(x) = max(x, 0) + log1p(e^-|x|)."""
    x, y = read(at, LOGITS), read(at, TARGET)
    check_weighted(at, totals, y)
    positive: Lanes = read(at, POSITIVE_WEIGHT) * y
    negative: Lanes = splat(1) - y
    mass: Lanes = positive + negative
    sigmoids: Logistic = logistic(at, x)
    wrong_side: Lanes = weighted(where(x < 0, positive, negative), magnitude(x))
    return Binary(
        loss=mul_add(mass, log1p(sigmoids.decay), wrong_side),
        gradient=mul_add(negative, sigmoids.p, -(positive * sigmoids.complement)),
        hessian=mass * sigmoids.p * sigmoids.complement,
    )


cdef inline void binary_step(const Cursor* at, Totals* totals) noexcept nogil:
    point: Binary = binary(at, totals)
    record_loss(at, totals, point.loss, point.gradient)


cdef inline void binary_newton_step(const Cursor* at, Totals* totals) noexcept nogil:
    point, weight = binary(at, totals), read(at, ELEMENT_WEIGHT)
    write(at, GRADIENT, weighted(weight, point.gradient))
    write(at, HESSIAN, weighted(weight, point.hessian * at.tile.settings.hessian_scale))


register_loss("binary_cross_entropy", loss_with(binary_step, CHECKED | TWO_STAGES), cost=2)
register(
    "binary_cross_entropy_grad_hess", pointwise, contract(outputs=2, cost=1.6), NULL,
    sweep_with(binary_newton_step, CHECKED, 0),
)


cdef struct Gaussian:  # the loss is curvature (x - y)^2 + constant
    real curvature, constant


cdef inline void gaussian_step(const Cursor* at, Totals* totals) noexcept nogil:
    """((x - y)^2 / variance + log variance + log 2 pi) / 2. A variance of 0 is checked as -1."""
    residual: Lanes = read(at, PREDICTION) - read(at, TARGET)
    variance: Lanes = read(at, VARIANCE)
    gradient: Lanes = residual / variance
    take_in(totals, where(variance == 0, splat(-1), variance))
    loss: Lanes = mul_add(gradient, residual, staged_log(at, variance) + LOG_TAU) * 0.5
    record_loss(at, totals, loss, gradient)


cdef inline void one_variance_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Gaussian* gaussian = <const Gaussian*>at.row
    residual: Lanes = read(at, PREDICTION) - read(at, TARGET)
    slope: Lanes = residual * gaussian.curvature
    record_loss(at, totals, mul_add(slope, residual, splat(gaussian.constant)), slope + slope)


cdef void sum_gaussian(const Tile* tile, const void* no_rows, void* found) noexcept nogil:
    """One variance for all elements needs only one logarithm and one division."""
    cdef double variance = tile.stream[VARIANCE].data[0] if is_uniform(tile, VARIANCE) else 0
    cdef Gaussian gaussian
    if SMALLEST_NORMAL < variance < EPSILON / SMALLEST_NORMAL:
        gaussian = Gaussian(<real>(0.5 / variance), <real>(0.5 * (scalar_log(variance) + LOG_TAU)))
        sweep_loss(one_variance_step, 0, tile, &gaussian, found)
    else:
        sweep_loss(gaussian_step, LOW | TWO_STAGES, tile, NULL, found)


register_loss("gaussian_nll", sum_gaussian, cost=1)


cdef inline void record_kl_term(
    const Cursor* at, Totals* totals, Lanes p, Lanes log_p
) noexcept nogil:
    """p (log p - x), where x is a log-probability. Nothing is normalised."""
    record_loss(at, totals, loss=weighted(p, log_p - read(at, PREDICTION)), gradient=-p)


cdef inline void kl_term_step(const Cursor* at, Totals* totals) noexcept nogil:
    p = read(at, TARGET)
    record_kl_term(at, totals, p, or_nan(p >= 0, log(p)))


cdef inline void log_kl_term_step(const Cursor* at, Totals* totals) noexcept nogil:
    log_p = read(at, TARGET)
    record_kl_term(at, totals, exp(log_p, &at.tile.settings), log_p)


register_loss("kl_terms", loss_with(kl_term_step, 0), cost=1.4)
register_loss("log_kl_terms", loss_with(log_kl_term_step, 0))
