import pytest
import torch

from card_health_tests import workloads
from card_health_tests.burn import Burn


@pytest.fixture
def burn(card, sensors, record, allow_time):
    def burn(workload, length):
        allow_time(length.seconds)
        burning = Burn(card, workload)
        with sensors.under_load():
            burning.run(length, sensors.poll)
        record(**{"results checked": burning.results})
        return burning

    return burn


@pytest.fixture
def deterministic():
    torch.set_deterministic_debug_mode("warn")
    yield
    torch.set_deterministic_debug_mode("default")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "int8"])
def test_whole_products(card, plan, burn, dtype):
    burn(workloads.whole_product(card, getattr(torch, dtype), plan.product), plan.product_burn)


@pytest.mark.usefixtures("deterministic")
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_full_width_products(card, plan, burn, record, dtype):
    workload = workloads.full_width_product(card, getattr(torch, dtype), plan.product)
    record(result_digest=burn(workload, plan.product_burn).digest)


@pytest.mark.parametrize(
    ("operator", "dtype"), [("addcmul", "float16"), ("addcmul", "float32"), ("mul", "int32")]
)
def test_whole_vectors(card, plan, burn, operator, dtype):
    workload = workloads.whole_vector(card, operator, getattr(torch, dtype), plan.vector_elements)
    burn(workload, plan.vector_burn)


@pytest.mark.parametrize("operator", ["div", "exp", "tanh"])
def test_full_width_vectors(card, plan, burn, record, operator):
    workload = workloads.full_width_vector(card, operator, torch.float32, plan.vector_elements)
    record(result_digest=burn(workload, plan.vector_burn).digest)
