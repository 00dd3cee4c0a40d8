import numpy as np
from layers import model_of
from support import check, generate, normal


def looping(body, before=""):
    lines = f"""
        {before}
        y = Loop(n, , h) <body = b (int64 i, bool go, float[2,48] s) => (bool on, float[2,48] t) {{
            on = Identity(go)
            {body}
        }}>
    """
    return model_of("int64 n, float[2,48] h, float[48,48] w, int64[48] rows", lines)


def feeds(n, row=0):
    inputs = {"h": normal(2, 48), "w": normal(48, 48) / 9, "rows": np.full(48, row)}
    return {"n": np.array(n), **inputs}


def around_the_loop(model):
    source = generate(model).sources[0].text
    return source[source.index("ox_begin") :].split("for (;;)")


def test_what_every_trip_would_repeat_is_done_before_the_loop():
    model = looping("v = Tanh(w) t = MatMul(s, v)")
    check(model, feeds(0), feeds(1), feeds(5))
    before, body = around_the_loop(model)
    assert "Tanh" in before and "Tanh" not in body


def test_weights_that_are_only_rearranged_are_packed_before_the_loop():
    computed = looping("t = MatMul(s, u)", before="u = Add(w, w)")
    for each in computed, looping("t = MatMul(s, w)"):
        check(each, feeds(0), feeds(5))
        body = around_the_loop(each)[1].split("\n    }")[0]
        assert body.count("OX_TRY(") == body.count("OX_TRY(gemm") == 1


def test_what_can_fail_stays_in_the_loop():
    check(looping("v = Gather(w, rows) t = MatMul(s, v)"), feeds(3, 7), feeds(0, 99))
