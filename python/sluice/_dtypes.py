"""The types of scalars, which also serve as dtypes."""

from ._native import dtypes as _dtypes

_by_name = _dtypes()

bool = _by_name["BOOL"]
uint8 = _by_name["UINT8"]
int8 = _by_name["INT8"]
int32 = _by_name["INT32"]
int64 = _by_name["INT64"]
float16 = _by_name["FLOAT16"]
bfloat16 = _by_name["BFLOAT16"]
float32 = _by_name["FLOAT32"]
float64 = _by_name["FLOAT64"]
string = _by_name["STRING"]
