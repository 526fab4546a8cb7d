import pytest

from autodiff.native import machine


@pytest.fixture(params=[(16, 32), (32, 16), (64, 32)], ids=["neon", "avx2", "avx512"])
def each_width(request):
    """Generates the code for another CPU's vectors and registers. LLVM can translate it for this one."""
    vector_bytes, registers = request.param
    simulated = machine.host()._replace(vector_bytes=vector_bytes, registers=registers)
    machine.host.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(machine, "Host", lambda *fields, **named: simulated)
        machine.host()
    yield
    machine.host.cache_clear()
