"""Views, ranges, lanes and random numbers. `test_kernel_modes` also runs these as plain Python."""

import copy
import itertools

import numpy as np
import pytest
from numba import TypingError
from scipy import stats

from pg_agents.jit.compiler import JIT_DISABLED
from pg_agents.jit.lanes import (
    flush_tiny,
    lanes,
    padded,
    spread,
    sqrt,
    total,
    transpose_square,
    where_less,
    zeros,
)
from pg_agents.jit.random import Random
from pg_agents.jit.struct import Struct, compiled
from pg_agents.jit.views import same_place

compiled_only = pytest.mark.skipif(JIT_DISABLED, reason="NumPy has its own rules")
both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


class Arrays(Struct):
    flat: np.ndarray
    matrix: np.ndarray
    out: np.ndarray

    def __init__(self, flat, matrix, out):
        self.flat, self.matrix, self.out = flat, matrix, out

    def transpose(self) -> int:
        for i in range(len(self.matrix.T)):
            for j in range(self.matrix.shape[0]):
                self.out[i, j] = self.matrix.T[i, j]
        return self.matrix.itemsize

    def sum_slice(self, start: int, stop: int) -> float:
        part, result = self.flat[start:stop], 0.0
        for i in range(len(part)):
            result += part[i]
        return result

    def mirror(self, i: int, j: int) -> None:
        same_place(self.matrix, self.flat, self.out)[i, j] = self.matrix[i, j]

    def arithmetic(self) -> float:
        x, out, sums = lanes(self.matrix), lanes(self.out), spread(self.flat, 0.5)
        for j in range(x.shape[1]):
            a, b = x[0, j], x[1, j]
            out[0, j] = (2.0 * a - b) / (b * b + 1) + a
            out[1, j] = where_less(a, b, sqrt(a * a), -1.0)
            out[2, j] = flush_tiny(x[2, j])
            sums += a
        return total(sums)

    def turn_square(self, row: int, group: int, step: int) -> None:
        transpose_square(lanes(self.matrix), row, group, lanes(self.out), step)

    def clear_group(self, i: int, j: int) -> None:
        lanes(self.matrix)[i, j] = spread(self.flat, 0.0)


@pytest.mark.parametrize("dtype", [np.float32, np.bool_])
def test_indices_and_transposes(dtype):
    matrix = np.array([[1, 0, 3], [0, 0, 6]]).astype(dtype)
    arrays = Arrays(np.zeros(1), matrix, np.zeros((3, 2), dtype))
    assert compiled(arrays.transpose)() == matrix.itemsize
    assert np.array_equal(arrays.out, matrix.T)


def test_loops_over_ranges():
    class Digits(Struct):
        def join(self, start: int, stop: int, step: int) -> int:
            digits = 0
            for i in range(start, stop, step):
                digits = 10 * digits + i
            return digits

        def nested(self, n: int) -> int:
            rows, pairs = range(n), 0
            for _ in rows:
                for i in rows:
                    for _ in range(i, n):
                        pairs += 1
            return pairs

    join = compiled((digits := Digits()).join)
    for bounds in itertools.product((1, 4, 7), (0, 4, 8), (1, 3, -1, -3)):
        assert join(*bounds) == digits.join(*bounds)
    with pytest.raises(ValueError, match="must not be zero"):
        join(0, 1, 0)
    assert [compiled(digits.nested)(n) for n in (-1, 0, 3)] == [0, 0, 18]


def test_a_slice_may_stop_past_the_end():
    flat = 2.0 ** np.arange(5)
    sum_slice = compiled(Arrays(flat, flat, flat).sum_slice)
    for start, stop in (0, 5), (1, 3), (3, 99), (5, 6), (2, 2):
        assert sum_slice(start, stop) == flat[start:stop].sum()


def test_the_same_place_in_another_array():
    flat, out = np.arange(12.0), np.zeros(12)
    compiled(Arrays(flat, flat[4:10].reshape(2, 3), out).mirror)(1, 1)
    assert out.tolist() == [0] * 8 + [8] + [0] * 3


@both_precisions
def test_arithmetic_in_lanes(dtype):
    matrix = np.random.default_rng(0).normal(size=(3, 32)).astype(dtype)
    matrix[2, :4] = tiny = 1e-31, -1e-31, -1e-29, np.nan
    (a, b, c), out = matrix, np.zeros_like(matrix)
    result = compiled(Arrays(a, matrix, out).arithmetic)()
    tolerance = 100 * float(np.finfo(dtype).eps)
    assert result == pytest.approx(a.sum() + 0.5 * padded(1, dtype), abs=tolerance)
    np.testing.assert_allclose(out[0], (2 * a - b) / (b * b + 1) + a, atol=tolerance)
    np.testing.assert_allclose(out[1], np.where(a < b, abs(a), -1), atol=tolerance)
    np.testing.assert_array_equal(out[2], np.array([0, 0, *tiny[2:], *c[4:]], dtype))


@both_precisions
def test_a_square_is_transposed(dtype):
    side = padded(1, dtype)
    matrix, out = np.arange(1280, dtype=dtype).reshape(40, 32), np.zeros((2 * side, side), dtype)
    compiled(Arrays(out.ravel(), matrix, out.ravel()).turn_square)(3, 1, 2)
    assert np.array_equal(out[::2], matrix[3 : 3 + side, side : 2 * side].T)
    assert not out[1::2].any()


def test_buffers_are_padded_and_aligned():
    assert [padded(n, np.float32) for n in (0, 1, 16, 17)] == [0, 16, 16, 32]
    assert all(zeros((n, 3), np.float32).ctypes.data % 64 == 0 for n in range(1, 20))


@compiled_only
@pytest.mark.parametrize(
    "name, shape, out, arguments",
    [
        ("sum_slice", (2, 8), 32, (33, 40)),
        ("sum_slice", (2, 8), 32, (-1, 4)),
        ("mirror", (2, 8), 32, (0, 8)),
        ("mirror", (2, 8), 32, (-1, 0)),
        ("mirror", (2, 8), 15, (0, 0)),
        ("turn_square", (8, 8), 64, (1, 0, 1)),
        ("turn_square", (8, 8), 64, (0, 1, 1)),
        ("turn_square", (8, 8), 64, (0, 0, 2)),
        ("clear_group", (2, 8), 32, (0, 1)),
        ("clear_group", (2, 9), 32, (1, 0)),
    ],
)
def test_every_access_in_a_users_code_is_checked(name, shape, out, arguments):
    flat = np.zeros(64 if name == "turn_square" else 32)
    arrays = Arrays(flat, flat[: np.prod(shape)].reshape(shape), np.zeros(out))
    with pytest.raises(IndexError):
        compiled(getattr(arrays, name))(*arguments)


@compiled_only
def test_an_index_is_one_integer_for_each_axis():
    class Wrong(Arrays):
        def fraction(self) -> float:
            return self.flat[0.5]

        def row(self) -> None:
            self.matrix[0] = 1.0

    wrong = Wrong(np.zeros(2), np.zeros((2, 2)), np.zeros(2))
    for method in wrong.fraction, wrong.row:
        with pytest.raises(TypingError):
            compiled(method)


def test_kernels_and_python_draw_from_one_stream():
    random, expected = Random(np.random.default_rng(1)), np.random.default_rng(1).random(4)
    uniform = compiled(random.uniform)
    assert [uniform(), random.generator.random(), uniform()] == expected[:3].tolist()
    twin = copy.deepcopy(random)
    assert compiled(twin.uniform)() == uniform() == expected[3]
    random.use(np.random.default_rng(1))
    assert uniform() == expected[0]


def test_normal_draws_are_normal():
    normal = compiled(Random(np.random.default_rng(0)).normal)
    assert stats.kstest([normal() for _ in range(5000)], "norm").pvalue > 0.01


def test_every_order_is_equally_likely():
    class Deck(Struct):
        random: Random
        cards: np.ndarray

        def deal(self) -> int:
            for i in range(3):
                self.cards[i] = i
            self.random.shuffle(self.cards)
            return 3 * self.cards[0] + self.cards[1]

    deck = Deck()
    deck.random, deck.cards = Random(np.random.default_rng(0)), np.zeros(3, np.int64)
    deal = compiled(deck.deal)
    _, counts = np.unique([deal() for _ in range(6000)], return_counts=True)
    assert len(counts) == 6 and stats.chisquare(counts).pvalue > 0.01
