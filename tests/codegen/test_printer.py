import numpy as np
from layers import model_of
from support import check, normal


def test_a_comparison_picks_from_a_table():
    """gcc 12 would index the table with the mask of a vector comparison."""
    lines = """
        above = Greater(x, zero)
        flag = Cast<to=7>(above)
        y_pair = Gather(pair, flag)
        below = Less(x, zero)
        chosen = Where(below, five, four)
        y_chosen = Gather(long, chosen)
        within = LessOrEqual(x, zero)
        step = Cast<to=7>(within)
        moved = Add(step, four)
        y_moved = Gather(long, moved)
        bright = Greater(pixels, grey)
        narrow = Cast<to=6>(bright)
        y_bytes = Gather(bytes, narrow)
        sign = Sign(pixels)
        lit = Cast<to=6>(sign)
        y_sign = Gather(more_bytes, lit)
        at_least = GreaterOrEqual(x, zero)
        real = Cast<to=1>(at_least)
        whole = Cast<to=7>(real)
        y_real = Gather(long, whole)
    """
    tables = {"pair": normal(2), "long": normal(9), "bytes": np.uint8([7, 9])}
    tables["more_bytes"] = np.arange(256, dtype=np.uint8)[::-1]
    numbers = {"zero": np.float32(0), "grey": np.uint8(99), "four": 4, "five": 5}
    model = model_of("float[n] x, uint8[n] pixels", lines, **tables, **numbers)
    pixels = (np.arange(203) * 37).astype(np.uint8)
    check(model, {"x": normal(203), "pixels": pixels}, rtol=0, atol=0)
