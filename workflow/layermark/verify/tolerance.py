"""How far a correct output may lie from the float64 reference. Every allowance is here."""

import math

from layermark.backends.kernel import Allowance
from layermark.core.axes import Precision, float_limits
from layermark.core.case import Case
from layermark.core.tensors import Arithmetic, Output

ELEMENT_FACTOR = 4  # one element may be this many times further off than the whole, in L2

# The scale is applied in float32, so a value near the middle of two integers may go either way.
ROUNDING_STEPS = 1

WIDE_GAIN = 32  # on one input of a user's kernel: enough for exp to overflow in a careless softmax
_MOST_WIDE_ERROR = 0.25  # past which a limit would let anything pass

_WITH_PRODUCTS = (Arithmetic.PRODUCTS, Arithmetic.CURVED_PRODUCTS)
_WITH_CURVES = (Arithmetic.CURVED, Arithmetic.LOGARITHMIC, Arithmetic.CURVED_PRODUCTS)
_ACCUMULATION = 2.0**-24  # sums are kept in float32
_TF32_PRODUCT = 2 * 2.0**-11  # both factors lose all but ten bits

# exp, pow and division are approximated, and are chained through rounded intermediates.
_CURVED = 4
# oneDNN's logarithm is off by 2e-6 even near zero, and log-softmax's gradient inherits that.
_LOGARITHM = 2.0**-21

# The factor on the limit of a kernel whose backend declares the allowance.
_ALLOWANCES = {
    # The transforms of 6x6 tiles multiply by up to 8 and by 1/24, and then cancel. Simulated in
    # NumPy, a correct 3x3 forward pass reaches 4.0 times the plain limit in f32, and 7.1 in tf32.
    Allowance.WINOGRAD_LARGE_TILES: 8,
    # A rounding before exp grows with the input, and that check is only for gross errors.
    Allowance.WIDE_INPUTS: WIDE_GAIN,
}


def relative_limit(case: Case, output: Output, allowance: Allowance | None = None) -> float:
    """The limit on |error| / |reference| over a whole output, in the L2 norm."""
    if output.arithmetic in (Arithmetic.EXACT, Arithmetic.ROUNDED):
        return 0.0
    storage = float(float_limits(output.dtype(case.precision)).eps) / 2
    is_tf32 = case.precision is Precision.TF32 and output.arithmetic in _WITH_PRODUCTS
    rounding = storage + is_tf32 * _TF32_PRODUCT + math.sqrt(output.terms) * _ACCUMULATION
    rounding += _LOGARITHM * (output.arithmetic is Arithmetic.LOGARITHMIC)
    slack = _CURVED if output.arithmetic in _WITH_CURVES else 1
    plain = 2 * slack * rounding
    limit = plain * _ALLOWANCES[allowance] if allowance else plain
    return min(limit, max(plain, _MOST_WIDE_ERROR)) if allowance is Allowance.WIDE_INPUTS else limit
