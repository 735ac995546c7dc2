"""Caffe layers of random NumPy code, run in real Python 2.7 and 3.

Each step of a layer gives one top. What jumps, such as `floor` or `>`, gets only values that
every implementation computes exactly, so that no rounding decides a result.
"""

import ast
import inspect
import random
import re
import textwrap

from dragon_onnx.tracing import array, dispatch, proxy, ufuncs
from dragon_onnx.tracing.functions import RULES
from tests.generators.generator import Generator
from tests.generators.python_grammar import expand, forms, with_fewer

STEPS, SHAPE = 8, (2, 3, 4)

# Arrays of these kinds have the inputs' shape, (n, 3, 4). Only n may be dynamic.
GRAMMAR = {
    "exact": forms("x\ny\n(x * 4)\n(-y)\n(x - y)\nnp.floor(x * 2)\n(np.rint(y * 4) / 2)"),
    "odd": forms("""
        np.where(x > 1, np.«inf ¦ nan», np.where(y < -1, -np.inf, x))
        np.where(y > 1, np.nan, y)
    """),
    "positive": ["(np.abs($real) + 0.5)"],
    "unit": ["(np.tanh($real) * 0.9)"],
    "axis": ["0", "1", "2", "-1", "-2"],
    "fixed": ["1", "2", "-1"],
    "axes": ["$axis", "$axis", "(1, 2)", "(0, -1)", "None"],
    "float_type": ["np.float32", "np.float64", "float", "'float32'"],
    "int_type": ["np.int32", "np.int64", "int", "np.int16", "'int8'"],
    "type": ["$float_type", "$int_type"],
    "order": ["'C'", "'F'"],
    "any": ["$real", "$real", "$whole", "$mask"],
    "ranked": ["$exact", "$whole_leaf"],
    "real_leaf": ["x", "y", "$exact"],
    "real": forms("""
        $real «+ ¦ - ¦ *» «$any ¦ $number ¦ y[:, :1] ¦ y[0, 0] ¦ np.arange(4) ¦ [1, 2, 3, 4]»
        «$real ¦ $number ¦ $whole» / $positive
        $positive ** «2 ¦ 0.5 ¦ -1 ¦ $unit»
        «- ¦ +»$real + abs($real)
        $exact «// ¦ %» «0.5 ¦ -0.25 ¦ 2»
        np.«add ¦ subtract ¦ multiply ¦ maximum ¦ minimum ¦ fmax ¦ fmin»($real, «$any ¦ $number»)
        np.«hypot ¦ logaddexp»($real, $real)
        np.arctan2($exact, «$exact ¦ 1 ¦ -1»)
        np.«divide ¦ true_divide»(«$real ¦ $whole», «$positive ¦ 2»)
        np.«power ¦ float_power»($positive, $unit)
        np.«floor_divide ¦ remainder ¦ mod ¦ fmod»($exact, «0.5 ¦ -2 ¦ 0.25»)
        np.«negative ¦ positive ¦ absolute ¦ abs ¦ fabs ¦ square ¦ tanh ¦ arctan»($real)
        np.«sin ¦ cos ¦ exp ¦ exp2 ¦ expm1 ¦ sinh ¦ cosh ¦ cbrt»(«$real_leaf ¦ $index»)
        np.«deg2rad ¦ radians ¦ rad2deg ¦ degrees»($unit)
        np.«sqrt ¦ log ¦ log2 ¦ log10 ¦ log1p ¦ reciprocal»($positive)
        np.«arcsin ¦ arccos ¦ arctanh ¦ tan»($unit)
        np.«floor ¦ ceil ¦ rint ¦ trunc ¦ sign ¦ round ¦ around»(«$exact ¦ $index») / 2
        np.«round ¦ around»(«x ¦ y * 64», «1 ¦ -1 ¦ decimals=0») + x.round(1)
        np.heaviside($exact, 0.25)
        np.where($mask, «$any ¦ $number», $real)
        np.select([$mask, $mask], [$real, $real]«, 3 ¦ , default=0.5 ¦ ,»)
        np.clip($real, «-1, 0.5 ¦ None, y ¦ 0, None ¦ a_min=-1, a_max=1»)
        $real.clip(«0 ¦ -1, 1 ¦ max=0.5»)
        np.tanh(np.nan_to_num($odd))
        $real - np.«mean ¦ max ¦ min ¦ sum ¦ std»($real, axis=$axes, keepdims=True)
        $real / «$positive.max() ¦ $positive.mean() ¦ x.size ¦ x.shape[0]»
        $real[«::-1 ¦ :, ::-1 ¦ ..., [3, 0, 0, -2] ¦ :, np.array([2, 1, 1])»]
        np.«flipud ¦ fliplr ¦ copy ¦ asarray ¦ asanyarray ¦ ascontiguousarray»($real)
        np.roll($real, «1 ¦ -5 ¦ 2»«, $axis ¦ , axis=(1, 2) ¦ ,»)
        np.«sort ¦ cumsum»($real, «$fixed ¦ axis=$fixed»)
        np.take_along_axis($real, $index, axis=$fixed)
        np.take([0.5, -1, 4], $index) + np.array([1.5, 2, -3])[$index]
        $real @ y[0].T @ y[0]
        np.«dot ¦ matmul ¦ inner»($real, np.«eye(4)[::-1] ¦ outer(y[0, 0], y[0, 1])»)
        «$any.astype($float_type) ¦ np.float32($any) ¦ np.float64($any)»
    """),
    "index": ["($whole_leaf % 3).astype(int)"],
    "whole_leaf": ["($exact * 3).astype($int_type)", "np.abs($exact * 9).astype(np.uint8)"],
    "integer": ["3", "(-2)", "7", "np.int64(5)", "np.int32(-3)", "np.uint8(9)"],
    "whole": forms("""
        $whole «+ ¦ - ¦ *» «$whole_leaf ¦ $integer ¦ $mask»
        $whole «// ¦ %» «$integer ¦ $whole_leaf»
        np.«floor_divide ¦ remainder ¦ fmod ¦ maximum ¦ fmin ¦ multiply»($whole, $integer)
        $whole_leaf ** 2
        np.«abs ¦ negative ¦ sign ¦ square ¦ round»($whole)
        np.round($whole_leaf, -1)
        «np.clip($whole, ¦ $whole.clip(»«1, 4 ¦ -1, 100 ¦ np.int64(2), np.int64(90)») * 3
        np.where($mask, $whole, «$whole ¦ 3»)
        np.argsort(«x ¦ y», «$fixed ¦ axis=$fixed»)
        np.floor(np.«log2(2 ¦ log10(10» ** np.abs(np.floor(x * 4)))).astype(int)
        «sum([$whole_leaf, $integer]) ¦ operator.mul($whole_leaf, $integer)»
        np.select([$mask], [$whole_leaf], «-1 ¦ 300»)
        $mask_leaf ** 2 * 100
        np.argsort($ranked, $fixed, kind='mergesort')
        np.sort($whole, kind='mergesort')
        $mask * $integer
        $mask.cumsum($axis)
    """),
    "mask_leaf": ["(x > 0)", "(y <= 0.5)"],
    "mask": forms("""
        $ranked «< ¦ <= ¦ == ¦ != ¦ > ¦ >=» «$ranked ¦ 1 ¦ 0.5 ¦ -1 ¦ 300»
        np.«equal ¦ not_equal ¦ less ¦ greater ¦ less_equal ¦ greater_equal»($ranked, $ranked)
        $mask «& ¦ | ¦ ^ ¦ + ¦ * ¦ == ¦ != ¦ >» $mask
        ~$mask
        np.«bitwise_and ¦ bitwise_or ¦ bitwise_xor ¦ maximum ¦ minimum»($mask, $mask)
        np.«logical_and ¦ logical_or ¦ logical_xor»(«$mask ¦ $ranked», «$mask ¦ $ranked»)
        np.«invert($mask) ¦ logical_not($mask) ¦ logical_not($ranked)»
        np.«isnan ¦ isinf ¦ isfinite»(«$odd ¦ $odd ¦ $whole_leaf»)
        $ranked.astype(bool)
    """),
    # Python's own rules. `k` is 7.
    "number_leaf": ["k", "2", "(-3)", "0.5", "2.5", "x.shape[2]"],
    "number": forms("""
        $number «+ ¦ - ¦ *» $number
        $number «/ ¦ // ¦ %» «2 ¦ -4 ¦ k ¦ 2.0 ¦ np.int64(2)»
        «round ¦ int ¦ math.floor ¦ math.ceil ¦ np.floor ¦ np.ceil ¦ np.round»($number) / 2
        round($number_leaf / 4.0, «1 ¦ 2»)
        «eval(self.param_str) ¦ eval('k / 2') ¦ eval('a / 4', {'a': k})»
        «sum(map(eval, ['k / 2', '1 / 4'])) ¦ eval(compile('k / 4', 'text', 'eval'))»
        1 + isinstance(«k ¦ np.int64(k) ¦ 0.5», «int ¦ (int, float)»)
        np.«divide ¦ true_divide»(«k ¦ [k] ¦ np.array([-k])», 2).sum()
        np.«uint8(200) ¦ int8(100) ¦ int16(9)» «+ ¦ *» «100 ¦ k»
        (np.array([200], np.uint8) «+ ¦ *» «np.int64(2) ¦ 100 ¦ -1»)[0] / 8
        np.array([200, k], np.uint8).sum() / 2
        np.prod(x.shape) / 5
        sys.version_info[0]
        max({'a': 3, 'b': k}.values()) + sorted({k, 2})[0]
        sum([k / 2 for k in range(4)]) + k
        sum(v / 2 for v in {'a': 3, 'b': k}.values())
        list(map(math.ceil, [0.5, 2.5]))[1] / 2
        len(list(zip(range(k), filter(None, [0, 1, 2]))))
    """),
    # Each sets `r`, of any shape.
    "step": forms("""
        r = $real
        r = $real
        r = $real
        r = $whole
        r = $mask
        r = x * $number
        r = x * $number
        r = $whole / «2 ¦ $integer»
        r = np.«maximum ¦ minimum ¦ fmax ¦ fmin ¦ add»($odd, $odd)↵r = np.where(np.isnan(r), 9, r)
        r = np.«sum ¦ mean ¦ max ¦ amax ¦ min ¦ amin»($any«, $axes ¦ , $axes, keepdims=True ¦ ,»)
        r = np.«sum ¦ mean ¦ prod ¦ var ¦ std»($exact, $fixed, «dtype=float ¦ keepdims=True»)
        r = np.«sum ¦ prod ¦ cumsum»($ranked, $fixed, dtype=«int ¦ np.int32 ¦ np.float32»)
        r = np.«var ¦ std»($any, axis=$axes, ddof=«0 ¦ 1»)
        r = np.«any ¦ all»(«$mask ¦ $ranked», $axes«, keepdims=True ¦ ,»)
        r = np.«ptp ¦ count_nonzero»($ranked, «$axes ¦ axis=$axes, keepdims=True»)
        r = np.average($real, «$axes ¦ -1, [1, 2, 3, 4] ¦ weights=$positive ¦ 1, keepdims=True»)
        r = np.linalg.norm($real, «axis=$axis ¦ 1, 2 ¦ np.inf, 1, True ¦ 'fro', (1, 2) ¦ 3, -1»)
        r = np.«argmax ¦ argmin»(«$ranked ¦ $mask»«, $axis ¦ , 1, keepdims=True ¦ ,»)
        r = $ranked.«sum ¦ mean ¦ max ¦ min ¦ any ¦ all ¦ argmax ¦ argmin ¦ var ¦ std»($axis)
        r = «x.prod(1) ¦ y.argsort() ¦ $any.ravel() ¦ $any.flatten('F') ¦ $any.T»
        r = $real.dot(y[0].T)
        r = $any.«repeat(2, 1) ¦ swapaxes(0, 2) ¦ take([1, 0], 2) ¦ transpose(1, 0, 2)»
        r = np.«add ¦ multiply ¦ maximum ¦ minimum».reduce(«x ¦ [x, y] ¦ $mask»«, 1 ¦ ,»)
        r = np.«logical_and ¦ logical_or».reduce($mask, axis=$axis, keepdims=True)
        r = np.diff($any, «1 ¦ n=2 ¦ axis=1»)
        r = np.concatenate([$any, $any]«, $axis ¦ , axis=None ¦ , 1, dtype=np.float64 ¦ ,»)
        r = np.stack([$any, $any], «0 ¦ axis=-1 ¦ 2»)
        r = np.«vstack ¦ hstack ¦ dstack ¦ column_stack»(«[$any, x] ¦ x[0] ¦ (x[0, 0], y[0, 1])»)
        r = np.«r_ ¦ c_»[«x[0], y[0] ¦ x[0, 0], y[0, 1] ¦ $any, y»]
        r = np.append($any, $any«, axis=$axis ¦ ,»)
        r = np.delete($any, «1 ¦ [0, 2] ¦ slice(1, None)», $fixed)
        r = np.«split ¦ array_split»($any, «2 ¦ [1, 3] ¦ [-1]», axis=2)[1]
        r = np.«array_split($any, 3, 2) ¦ hsplit($any, 3) ¦ vsplit($any[0], [1])»[«0 ¦ -1»]
        r = np.tile($any, «2 ¦ (2, 1) ¦ (2, 1, 1, 2)»)
        r = np.repeat($any, «2 ¦ 3, $axis ¦ [2, 0, 1], axis=1»)
        r = np.pad($any, «1 ¦ (0, 1) ¦ ((0, 0), (1, 2), (5, 0))», «'constant' ¦ 'edge' ¦ 'reflect'»)
        r = np.pad($any, 1, mode='constant', constant_values=«2 ¦ 1.5»)
        r = np.take($any, «[2, -1] ¦ [[0], [1]] ¦ 1»«, axis=$fixed ¦ ,»)
        r = np.«asarray ¦ asanyarray ¦ array»(«$exact ¦ [x, y]», $type, order=$order)
        r = np.«ascontiguousarray($exact, $type) ¦ copy(x, $order) ¦ array(x, copy=True, ndmin=4)»
        r = np.«zeros ¦ ones»(x.shape, $type, $order) + x
        r = np.«zeros_like ¦ ones_like»($any, «dtype=$type ¦ order=$order») + x
        r = np.«empty(x.shape, $type, $order) ¦ empty_like(x, $type, $order)»↵r[...] = $exact
        r = np.«full(x.shape ¦ full_like(x», «2.5 ¦ y[0, 0, 0]», $type, $order) + x
        r = np.arange(«x.shape[0] ¦ 1, x.size, 5 ¦ x.shape[0], 0, -1»«, dtype=$type ¦ ,») + x.sum()
        r = np.linspace(«0, 1 ¦ x[0, 0, 0], 3», x.shape[0], «endpoint=False ¦ dtype=np.float32»)
        r = np.«indices(x.shape, $type) ¦ mgrid[: x.shape[0], 1:4, 0:8:2]»[«0 ¦ 1 ¦ 2»] * x
        r = np.meshgrid(x[:, 0, 0], y[0, 0], indexing=«'xy' ¦ 'ij'»)[«0 ¦ 1»]
        r = np.tensordot($any, y[0], «2 ¦ axes=(2, 1) ¦ ([1], [0]) ¦ 0»)
        r = np.einsum(«'nij,nkj->nik' ¦ '...j,...j' ¦ 'nij,nij'», $real, y, optimize=True)
        r = np.reshape($any, «(-1, 6) ¦ (x.shape[0], 4, 3) ¦ -1»«, order=$order ¦ ,»)
        r = np.«ravel($any, $order) ¦ atleast_1d(x.max()) ¦ atleast_2d(x[0, 0])»
        r = «np.squeeze($any[:, :1], 1) ¦ $any[0, :1].squeeze() ¦ np.expand_dims($any, $axis)»
        r = np.«transpose($any) ¦ transpose($any, (2, 0, 1)) ¦ swapaxes($any, $axis, $axis)»
        r = np.«moveaxis ¦ rollaxis»($any, $axis, $axis)
        r = np.«flip($any, $axes) ¦ rot90($any, k, (2, 1)) ¦ broadcast_to($any[:, :1], x.shape)»
        r = $any[«:, $slice ¦ ..., $slice ¦ :, $slice, $slice ¦ -1, None ¦ :, [0, 2], [1, -1]»]
        r = $any[«0, :, [1, 2] ¦ :, [[0], [2]], [1, 3] ¦ :, np.array([True, False, True])»]
        r = $any[:, [0, 2], ..., «1 ¦ [1, 3]»]
        r = $real.copy()↵v = r.flat[2:5]↵«r ¦ v» += 1↵r = «r ¦ v»
        r = v = «np.float32(x.max()) ¦ x.max().astype(float) ¦ x.max().copy()»↵v += 1
        r = np.«hypot(x * 1e25, y * 1e25) ¦ tanh(x * 1e39 / 2e39)»
        r = $exact.astype(np.float16) * 70000
        r = x * np.«ndim(x) ¦ size(x, 1) ¦ shape(y)[0] ¦ prod(x.shape)»
        r = np.array([row.max() * i for i, row in enumerate($real[0])])
        r = $real.copy()↵$write
        r = $real.copy()↵$write↵$write
        r = $real.copy()↵v = $view↵v «+= 1 ¦ *= v ¦ -= v.mean()»
        r = $real.copy()↵v = $view↵$write↵r = v
        r = $whole.astype(int)↵r «+= ¦ -= ¦ *= ¦ //= ¦ %=» $integer
        r = $mask.copy()↵r «&= ¦ |= ¦ ^=» $mask
        r = np.zeros(x.shape, $type)↵r[:, 1] = $exact[:, 0]
    """),
    "slice": ["1:", ":-1", "::2", "::-1", "-2:", "2:0:-1", "1:9", "-9:2", "-1::-2"],
    "view": ["r[:, $slice]", "r.T", "r[0]", "r[..., None]", "r.reshape(-1, 4)", "r.swapaxes(1, 2)"],
    "write": forms("""
        r «+= ¦ -= ¦ *=» «$any ¦ $number»
        r «/= $positive ¦ **= 2»
        r[«:, $slice ¦ ..., 1 ¦ 0 ¦ :, [2, 0] ¦ :, [0, 1], [3, 1]»] «= ¦ += ¦ *=» «k ¦ y.max()»
        r[:, 1:] = «r[:, :-1] ¦ $any[:, :1]»
        r[«$mask ¦ np.where($mask) ¦ np.nonzero(x > y) ¦ (x > y).nonzero()»] «= ¦ *= ¦ +=» $number
        m = $mask↵r[m] = «y[m] * 2 ¦ np.exp(x[m]) ¦ -r[m]»
        r[x[..., 0] > 0] = «0 ¦ [1, 2, 3, 4]»
        np.«copyto(r, $real, where=$mask) ¦ putmask(r, $mask, $real.astype(r.dtype))»
        np.«add(r, y ¦ maximum(r, 0 ¦ tanh(r ¦ clip(r, 0, 1», out=r)
        np.multiply(x, y, out=r, where=$mask)
        r.«sort() ¦ fill(y.min()) ¦ flat[1::5] = 3»
    """),
}
ONLY_IN_2 = {
    "number": forms("""
        sum(xrange(4)) / 2 + (range(2) + map(abs, [-k]))[2] / 2
        reduce(lambda a, b: a / b, [50, k, 2]) + cmp(k, 9) + long(2.5)
        sum(v for _, v in {'a': 3, 'b': k}.iteritems()) / 4 + {1: 2}.has_key(1)
        np.linspace(-2, 1, 5, dtype=int)[1]
        (None < -k) + (None >= 0) * 2
        reduce(operator.div, [50, k]) + len(map(«None ¦ lambda a, b: a», [1, 2], [3])[1:])
        1 + («u'sum'.encode('utf8') ¦ b'sum'» «== 'sum' ¦ != u'sum' ¦ in ('max', 'sum')»)
        1 + (__import__('io').BytesIO(b'sum').read() in ('max', 'sum'))
        (sys.hexversion >> 24) + int(sys.version[0]) + reload(math).sqrt(4)
        {'sum': k}.get(«u'sum'.encode() ¦ b'sum'», 9) + isinstance(b'a', «str ¦ basestring»)
        len(«str(b'ab') ¦ '%s' % u'ab'.encode() ¦ '{}'.format(b'ab') ¦ unicode(b'ab', 'utf8')»)
        len(filter(None, (k, 0)) + (1,)) + int(filter(str.isdigit, 'conv2'))
        len(«str(1e11) ¦ '%(a)s' % {'a': k / 3.} ¦ '{:4}'.format(k / 3.) ¦ map(str, [k / 3.])[0]»)
    """),
    "step": forms("""
        r = $whole.astype(type(7 / 2))↵r /= $integer
        r = $any[[«[0, 1], [2, 1] ¦ np.array([1, 0]), np.array([2, 2]), 3»]]
        r = np.delete($any, «[0, -1] ¦ np.array([True, False, True])», 1)
        r = np.clip($real, «y, 0.5 ¦ 0, y ¦ y, x»)
    """),
}
# The names that NumPy has dropped since.
BEFORE_1_20 = {
    "float_type": ["np.float", "np.float_"],
    "int_type": ["np.int"],
    "step": forms("""
        r = np.«product(x, 1) ¦ round_(x * 4) ¦ minimum(x, np.Inf) ¦ minimum(x, np.infty)»
        r = np.isnan(np.where(x > 0, np.NaN, x)).astype(np.bool)
        r = $any[[slice(None), «slice(1, None) ¦ None, 0 ¦ Ellipsis, 1»]]
        r = «np.argsort($ranked, $fixed) ¦ $ranked.argsort($fixed)»
        r = x.ravel()[«np.argsort(np.arange(24) % 3) ¦ np.ones(24).argsort()»]
        r = np.array($real, «np.float64 ¦ np.float32», copy=False)
        r = $whole_leaf↵v = «np.round(r) ¦ r.round()»↵v += 1
        r = np.«greater ¦ less_equal»(x.round(1), np.float64(0.1))
        v = {}↵exec('from numpy import *', v)↵r = x * eval('max(-1, 0) + round(2.5)', v)
        r = x * len(«repr(np.float32(1.5)) ¦ str([np.int64(k)])»)
        r = x * len(np.str(k)) * np.array([1, None], np.object)[0]
    """),
}
SINCE_1_20 = {
    "step": forms("""
        r = np.nan_to_num($odd, nan=2, posinf=3, neginf=-4)
    """)
}
SINCE_2 = {"step": ["r = np.clip(np.«asarray ¦ asanyarray»(x, copy=True), min=-1, max=y)"]}
_NEWER_KEYWORDS = r"(count_nonzero|average|argmax|argmin)\(.*keepdims|concatenate.*dtype"
# For each interpreter: the grammars that it adds, and a pattern of the text that it lacks.
DIALECTS = {
    "python2": ((ONLY_IN_2, BEFORE_1_20), f" @ |{_NEWER_KEYWORDS}"),
    "caffe": ((BEFORE_1_20,), _NEWER_KEYWORDS),
    "keras215": ((SINCE_1_20,), "$^"),
    # A layer is read by NumPy 1's rules for types, so NumPy 2 is compared only on floats in range.
    "keras3": ((SINCE_1_20, SINCE_2), r"int|floor\([^x]|ceil|trunc|round|k\b|\.shape\[2|e39|7000"),
}
# Without a flag, these show that the code is Python 2.
PRINTS = ("print 'k is', k", "print >>sys.stderr, k", "print ('%d') % k")
SOURCE = """\
{future}import math
import operator
import sys

import caffe
import numpy as np


class Drawn(caffe.Layer):
    def reshape(self, bottom, top):
        pass

    def forward(self, bottom, top):
        x, y = bottom[0].data, bottom[1].data
{body}
"""
_SUBSCRIPTED = {"np.r_", "np.c_", "np.mgrid"}


def _parameters(function):
    """Return the real function's parameters in order, and the optional ones that its rule takes."""
    own = inspect.signature(RULES[function]).parameters
    try:
        real = list(inspect.signature(function).parameters)
    except ValueError:  # older releases do not describe their C functions
        real = list(own)[1:]
    return real, {x for x in real if x in own and own[x].default is not inspect.Parameter.empty}


_FUNCTIONS = {f"np.{f.__name__}": _parameters(f) for f in RULES if f.__name__ != "__getitem__"}


def entries():
    names = (*ufuncs._NAMED, *ufuncs._COMPOSED, *ufuncs._ON_BOOLEANS, *proxy._OLD_NAMES)
    return {
        *_FUNCTIONS,
        *_SUBSCRIPTED,
        *(f"{path}.{name}" for path, (_, optional) in _FUNCTIONS.items() for name in optional),
        *(f"np.{name}" for name in names if name not in ("erf", "expit")),  # those are SciPy's
        *(f"np.{name}.reduce" for name in ufuncs._REDUCTIONS),
        *(f"np.{f.__name__}" for f in (*dispatch._QUERIES, *dispatch._WRITERS)),
        *(f".{name}" for name in array._FUNCTIONS),
    }


def _used_by(step):
    used = set()
    for node in ast.walk(ast.parse(step.replace("np.linalg.", "np."))):
        if isinstance(node, ast.Attribute):
            path = ast.unparse(node)
            used.add(path if re.fullmatch(r"np[.\w]+", path) else f".{node.attr}")
        if isinstance(node, ast.Call) and (path := ast.unparse(node.func)) in _FUNCTIONS:
            given = *_FUNCTIONS[path][0][: len(node.args)], *(x.arg for x in node.keywords)
            used.update(f"{path}.{name}" for name in given)
    return used


def draw(seed):
    rng = random.Random(seed)
    interpreter = rng.choices(list(DIALECTS), (8, 4, 7, 1))[0]
    additions, lacks = DIALECTS[interpreter]
    grammar = {
        kind: own + [form for more in additions for form in more.get(kind, ())]
        for kind, own in GRAMMAR.items()
    }
    steps = []
    while len(steps) < STEPS:
        if not re.search(lacks, step := expand("$step", grammar, rng)):
            steps.append(step)
    is_old = interpreter == "python2"
    settings = {
        "python": interpreter,
        "is_dynamic": rng.random() < 0.3,
        "print": rng.choice(PRINTS) if is_old and rng.random() < 0.5 else "",
        "future": "from __future__ import division\n" if is_old and rng.random() < 0.15 else "",
    }
    return _plan(settings, steps)


def _plan(settings, steps):
    lines = []
    for i, step in enumerate(steps):
        lines += ["k = 7", step, "r = np.atleast_1d(r)", f"top[{i}].reshape(*r.shape)"]
        lines += [f"top[{i}].data[...] = r"]
    body = textwrap.indent("\n".join([*lines, settings["print"]]), " " * 8)
    sizes = " ".join(f"dim: {size}" for size in SHAPE)
    tops = " ".join(f'top: "r{i}"' for i in range(len(steps)))
    args = ["--python-path", "{case}"]
    if not settings["print"]:
        args.append("--python2" if settings["python"] == "python2" else "--python3")
    shapes = [SHAPE]
    if settings["is_dynamic"]:
        args += ["--dynamic", "x=0:n", "--dynamic", "y=0:n"]
        shapes.append((5, *SHAPE[1:]))
    return settings | {
        "recorder": "tests.generators.numpy_recorder",
        "compares": sorted(entries() & set().union(*map(_used_by, steps))),
        "steps": steps,
        "source": SOURCE.format(future=settings["future"], body=body),
        "param_str": "7/2",
        "net": "".join(f'input: "{name}" input_shape {{ {sizes} }}\n' for name in "xy")
        + f'layer {{ name: "drawn" type: "Python" bottom: "x" bottom: "y" {tops}\n'
        + '  python_param { module: "drawn" layer: "Drawn" param_str: "7/2" } }\n',
        "args": args,
        "runs": [{name: {"shape": shape} for name in "xy"} for shape in shapes],
    }


def smaller(plan):
    for steps in with_fewer(plan["steps"]):
        yield _plan(plan, steps)
    if plan["is_dynamic"]:
        yield _plan(plan | {"is_dynamic": False}, plan["steps"])


GENERATORS = [Generator("numpy-layers", draw, smaller, entries, seeded_models=40)]
