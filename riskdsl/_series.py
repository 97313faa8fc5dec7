"""exp and log as series, good to 1e-13. Loops over these run in vector registers; the C library's do not."""

from riskdsl._jit import inline_kernel


@inline_kernel
def small_exp(size: float) -> float:
    """exp(-size), for size >= 0."""
    x = (size if size < 64.0 else 64.0) * (-1 / 128)
    tail = 1 + x * (1 / 9) * (1 + x * (1 / 10) * (1 + x * (1 / 11) * (1 + x * (1 / 12) * (1 + x * (1 / 13)))))
    tail = 1 + x * (1 / 5) * (1 + x * (1 / 6) * (1 + x * (1 / 7) * (1 + x * (1 / 8) * tail)))
    root = 1 + x * (1 + x * (1 / 2) * (1 + x * (1 / 3) * (1 + x * (1 / 4) * tail)))
    root = (root * root) * (root * root)
    root = (root * root) * (root * root)
    root = (root * root) * (root * root)
    return root * root


@inline_kernel
def small_log1p(x: float) -> float:
    """log(1 + x), for x from 0 to 1."""
    ratio = x / (2 + x)
    z = ratio * ratio
    tail = 1 / 15 + z * (1 / 17 + z * (1 / 19 + z * (1 / 21 + z * (1 / 23 + z * (1 / 25 + z * (1 / 27))))))
    return (
        2 * ratio * (1 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * (1 / 11 + z * (1 / 13 + z * tail)))))))
    )
