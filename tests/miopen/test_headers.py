"""Our tables of prototypes and constants against AMD's headers: `make test-rocm`."""

from dataclasses import replace

import pytest

from layermark.backends.miopen._api import MIOPEN, ROCBLAS
from tests.headers import compile_errors
from tests.miopen.debian import hip_options

pytestmark = pytest.mark.rocm

LATER_THAN_ROCM_7_0 = "MIOPEN_CONVOLUTION_ATTRIB_MATH_TYPE"


@pytest.fixture
def errors(debian):
    known = LATER_THAN_ROCM_7_0 in (debian / "usr/include/miopen/miopen.h").read_text()

    def check(api, header="miopen/miopen.h"):
        enums = {
            enum: {name: n for name, n in members.items() if known or name != LATER_THAN_ROCM_7_0}
            for enum, members in api.enums.items()
        }
        return compile_errors(replace(api, enums=enums), [header], [], hip_options(debian))

    return check


@pytest.mark.parametrize(
    ("api", "header"), [(MIOPEN, "miopen/miopen.h"), (ROCBLAS, "rocblas/rocblas.h")]
)
def test_the_table_agrees_with_the_header(errors, api, header):
    assert errors(api, header) == ""


def test_cudnns_constant_is_named(errors):
    enums = MIOPEN.enums | {"miopenDataType_t": {"miopenFloat": 0}}
    assert "value of miopenFloat" in errors(replace(MIOPEN, enums=enums))


def test_a_wrong_parameter_is_named(errors):
    declarations = MIOPEN.declarations.replace("bool, bool", "int, bool")
    complaint = errors(replace(MIOPEN, declarations=declarations))
    assert "prototype of miopenSetDropoutDescriptor" in complaint
