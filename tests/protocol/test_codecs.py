import struct
from contextlib import suppress
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, from_dtype

from bgfl.protocol import codecs
from bgfl.protocol.compression import largest
from bgfl.protocol.envelope import Codec, Payload
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.merging import change_between
from bgfl.protocol.tensors import Dtype, Manifest, TensorSpec, dump_tensors


def manifest_of(change):
    specs = {
        name: TensorSpec(role="buffer" if name == "buffer" else "parameter", dtype=str(array.dtype), shape=array.shape)
        for name, array in change.items()
    }
    return Manifest(tensors=specs)


def tensors(*dtypes):
    """Mostly of one value, which is often zero, as a sparse change is."""

    def of(dtype):
        values = from_dtype(np.dtype(dtype), allow_nan=False, allow_infinity=False)
        shapes = array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=40) | st.just((2000,))
        return arrays(dtype, shapes, elements=values, fill=st.just(np.zeros((), dtype)[()]) | values)

    return st.sampled_from(dtypes).flatmap(of)


floats = tensors("float16", "float32", "float64")
changes = st.fixed_dictionaries({"w": floats, "b": floats, "buffer": tensors("float32", "int64", "bool")})
SIX_HUNDRED = manifest_of({"w": np.zeros(600, np.float32)})


def header(peak, count):
    return struct.pack("<dI", peak, count)


def test_the_packed_bytes_are_as_documented():
    change = np.zeros(600, np.float32)
    change[[2, 3, 400]] = 2, -0.5, 1.5
    payload = codecs.encode_packed(SIX_HUNDRED, {"w": change})
    assert payload.data == header(2, 4) + struct.pack("4b", 127, -32, 0, 95) + bytes([2, 0, 255, 140])


@given(changes)
def test_packing_errs_by_half_a_level_and_keeps_buffers_exact(change):
    manifest = manifest_of(change)
    payload = codecs.encode_packed(manifest, change)
    decoded = codecs.decode(manifest, payload)
    assert len(payload.data) <= min(codecs.size_limit(manifest), 24 + sum(each.nbytes for each in change.values()))
    assert np.array_equal(decoded["buffer"], change["buffer"])
    for name in "wb":
        exact, kind = change[name].astype(np.float64), np.finfo(change[name].dtype)
        allowed = np.abs(exact).max(initial=0) * (1 / 254 + 2 * float(kind.eps)) + float(kind.smallest_subnormal)
        assert (np.abs(decoded[name] - exact) <= allowed).all()
    assert codecs.encode_packed(manifest, dict(reversed(change.items()))) == payload


@given(changes)
def test_the_exact_codec_loses_nothing(change):
    decoded = codecs.decode(manifest_of(change), codecs.encode_exactly(change))
    assert all(decoded[name].tobytes() == change[name].tobytes() for name in change)


@given(st.dictionaries(st.text(min_size=1, max_size=6), tensors(*get_args(Dtype)), min_size=1, max_size=5))
def test_the_exact_codec_writes_the_bytes_of_the_safetensors_library_and_reads_them_in_place(change):
    payload = codecs.encode_exactly({name: np.asarray(tensor, order="F") for name, tensor in change.items()})
    assert bytes(payload.data) == dump_tensors(change)
    for name, tensor in codecs.decode(manifest_of(change), payload).items():
        assert np.array_equal(tensor, change[name]) and not tensor.flags.owndata and not tensor.flags.writeable


def test_tensors_are_encoded_in_place_unless_one_has_been_replaced():
    change = change_between(SIX_HUNDRED, {"w": np.zeros(600, np.float32)}, {"w": np.ones(600, np.float32)})
    assert np.shares_memory(np.asarray(codecs.encode_exactly(change).data), change["w"])
    change["w"] = change["w"] * 2
    assert bytes(codecs.encode_exactly(change).data) == dump_tensors({"w": np.full(600, 2, np.float32)})


@given(changes, st.sampled_from([Codec.TENSORS, Codec.PACKED]), st.data())
def test_damaged_bytes_give_a_refusal_or_a_change_that_fits(change, codec, data):
    manifest = manifest_of(change)
    payload = codecs.encode_packed(manifest, change) if codec == Codec.PACKED else codecs.encode_exactly(change)
    whole = bytes(payload.data)
    at = data.draw(st.integers(0, len(whole) - 1))
    with pytest.raises(ProtocolError):
        codecs.decode(manifest, Payload.of(codec, whole[:at]))
    junk = data.draw(st.binary(min_size=1, max_size=12))
    with suppress(ProtocolError):
        manifest.check(codecs.decode(manifest, Payload.of(codec, whole[:at] + junk + whole[at + len(junk) :])))


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b"", "'w' is cut short"),
        (header(1, 2) + b"\1\1\0", "'w' is cut short"),
        (header(1, 2**32 - 1), "'w' has 4294967295 values, but room for 600"),
        (header(float("nan"), 0), "'w' has the scale nan"),
        (header(-1, 0), "'w' has the scale -1"),
        (header(1e39, 1) + b"\1\0", "which float32 cannot have"),
        (header(1, 1) + b"\x80\0", "'w' has a value beyond its scale"),
        (header(1, 3) + b"\1\1\1\xff\xff\x58", "'w' has a value at 600, beyond its end"),
        (header(1, 0) + b"..", "2 stray bytes"),
    ],
)
def test_a_malformed_packing_is_refused_by_name(data, fault):
    with pytest.raises(ProtocolError, match=fault):
        codecs.decode(SIX_HUNDRED, Payload.of(Codec.PACKED, data))


def test_packing_does_not_launder_what_is_not_finite():
    payload = codecs.encode_packed(SIX_HUNDRED, {"w": np.full(600, np.nan, np.float32)})
    with pytest.raises(ProtocolError, match="'w' has non-finite values"):
        codecs.decode(SIX_HUNDRED, payload)


def test_top_k_looks_across_tensors():
    kept = largest({"a": np.float32([1, -9, 2]), "b": np.float32([[3, 0], [-4, 8]])}, keep=0.4)
    assert (kept["a"].tolist(), kept["b"].tolist(), kept["a"].dtype) == ([0, -9, 0], [[0, 0], [-4, 8]], np.float32)
