"""C++ formulas for ATen's elementwise operations.

Placeholders are the argument names of each operation's schema. ``kernels.h`` defines the functions that they call.
"""

_SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "bitwise_and": "&", "bitwise_or": "|"}

FORMULAS = {
    **{name: f"{{self}} {sign} {{other}}" for name, sign in _SIGNS.items()},
    **{name: f"__builtin_{name}f({{self}})" for name in ("expm1", "floor", "log", "log1p", "sqrt")},
    **dict.fromkeys(("clone", "_to_copy"), "{self}"),
    **dict.fromkeys(("zero", "zeros", "zeros_like", "new_zeros"), "0"),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), "1"),
    **dict.fromkeys(("full", "full_like", "new_full"), "{fill_value}"),
    **dict.fromkeys(("sign", "sgn"), "({self} > 0) - ({self} < 0)"),
    "copy": "{src}",
    "fill": "{value}",
    "scalar_tensor": "{s}",
    "logical_and": "bool({self}) & bool({other})",
    "logical_or": "bool({self}) | bool({other})",
    "logical_not": "!{self}",
    "where": "choose({condition}, {self}, {other})",
    "masked_fill": "choose({mask}, {value}, {self})",
    "add": "{self} + {alpha} * {other}",
    "sub": "{self} - {alpha} * {other}",
    "rsub": "{other} - {alpha} * {self}",
    "mul": "{self} * {other}",
    "div": "float({self}) / {other}",
    "addcmul": "multiply_add({value} * {tensor1}, {tensor2}, {self})",
    "addcdiv": "{self} + {value} * {tensor1} / {tensor2}",
    "lerp": "lerp({self}, {end}, {weight})",
    "neg": "-{self}",
    "abs": "__builtin_fabsf({self})",
    "reciprocal": "1.0f / {self}",
    "rsqrt": "1 / __builtin_sqrtf({self})",
    "pow": "__builtin_powf({self}, {exponent})",
    "exp": "exp({self})",
    "minimum": "least({self}, {other})",
    "maximum": "most({self}, {other})",
    "clamp": "least(most({self}, {min}), {max})",
    "relu": "choose({self} < 0, 0, {self})",
    "threshold_backward": "choose({self} <= {threshold}, 0, {grad_output})",
    "leaky_relu": "{self} * choose({self} > 0, 1, {negative_slope})",
    "leaky_relu_backward": "{grad_output} * choose({self} > 0, 1, {negative_slope})",
    "elu": "elu({self}, {alpha}, {scale}, {input_scale})",
    "tanh": "tanh({self})",
    "tanh_backward": "{grad_output} * (1 - {output} * {output})",
    "sigmoid": "sigmoid({self})",
    "sigmoid_backward": "{grad_output} * (1 - {output}) * {output}",
    "silu": "{self} * sigmoid({self})",
    "silu_backward": "{grad_output} * sigmoid({self}) * (1 + {self} * (1 - sigmoid({self})))",
    "softplus": "choose({self} * {beta} > {threshold}, {self}, __builtin_log1pf(exp({self} * {beta})) / {beta})",
    # Not by `sigmoid`, which is 0 where this quotient is still a denormal number that keeps a gradient infinite.
    "softplus_backward": (
        "{grad_output} * choose({self} * {beta} > {threshold}, 1, exp({self} * {beta}) / (exp({self} * {beta}) + 1))"
    ),
}

# Torch takes these exponents as roots, which differ from powers at -0 and at minus infinity.
POWERS = {0.5: FORMULAS["sqrt"], -0.5: FORMULAS["rsqrt"]}

# With an `alpha`, torch rounds these only once.
SCALED_SUMS = {"add": "multiply_add({alpha}, {other}, {self})", "sub": "multiply_add(-{alpha}, {other}, {self})"}

# Those that are also right where the result is a whole number or a boolean.
WHOLE_NUMBER_FORMULAS = {
    *_SIGNS,
    *("clone", "copy", "_to_copy", "fill", "scalar_tensor", "full", "full_like", "new_full"),
    *("zero", "zeros", "zeros_like", "new_zeros", "ones", "ones_like", "new_ones"),
    *("logical_and", "logical_or", "logical_not", "where", "masked_fill"),
    *("add", "sub", "rsub", "mul", "neg", "sign", "minimum", "maximum", "clamp"),
}
