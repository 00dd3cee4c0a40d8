"""Recipes for elementwise operators."""

import numpy as np
from fuzz.recipes.common import f32, recipe, word


@recipe
def activation(g, x=None):
    names = """Relu Relu Neg Abs Sigmoid Tanh Erf Exp Softplus Softsign LeakyRelu Elu Selu Gelu
        HardSigmoid HardSwish Mish Sin Cos Atan Identity"""
    return g(word(g, names), x or g.pick("f"))


@recipe
def arithmetic(g, x=None):
    x = x or g.pick("fi")
    operands = g.random.sample([x, g.partner(x)], 2)
    return g(word(g, "Add Add Sub Mul Mul Max Min"), *operands)


@recipe
def neutral(g):
    x = g.pick("fi")
    constant = np.full([1] * g.between(0, 3), g.one_of(0, 1, -1, 2), x.dtype)
    g(word(g, "Add Sub Mul"), *g.random.sample([x, constant], 2))


@recipe
def twins(g):
    """Two nodes that are equal, or that differ in one attribute alone."""
    x, name = g.pick("f"), word(g, "LeakyRelu Elu HardSigmoid")
    g("Sub", *(g(name, x, alpha=g.one_of(0.25, 0.5, 2.0)) for _ in range(2)))


@recipe
def division(g):
    x = g.pick("fi")
    divisor = g("Add", g("Abs", g.partner(x)), np.array(2, x.dtype))
    if g.chance(0.5):
        divisor = np.array(g.one_of(2, 3, -4, 7), x.dtype)
    if x.dtype.kind == "i" and g.chance(0.5):
        g("Mod", x, divisor, fmod=g.between(0, 1))
    else:
        g("Div", x, divisor)


@recipe
def power(g):
    x = g("Add", g("Abs", g.pick("f")), f32(0.5))
    if g.chance(0.5):
        g("Pow", x, f32(g.one_of(2, 3, 0.5, -1, 1.5, 0)))
    else:
        g(word(g, "Sqrt Log Reciprocal"), x)


@recipe
def clip(g, x=None):
    x = x or g.pick("fi")
    return g("Clip", x, *(g.one_of(None, g.array([], x.dtype)) for _ in range(2)))


@recipe
def rounding(g):
    g(word(g, "Floor Ceil Round Sign"), g.pick("f", exact=True))


@recipe
def comparison(g):
    x = g.pick("fi", exact=True)
    test = g(word(g, "Less Greater Equal LessOrEqual GreaterOrEqual"), x, g.partner(x))
    if g.chance(0.3):
        test = g(word(g, "And Or Xor"), g("Not", test), g.partner(test))
    g("Where", test, x, g.partner(x))


@recipe
def cast(g):
    x = g.pick(exact=True)
    codes = [1, 1, 6, 7, 9, 10, 11]
    if x.dtype.kind != "f":  # a float out of range has no defined result
        codes += [2, 3]
    g("Cast", x, to=g.one_of(*codes))
