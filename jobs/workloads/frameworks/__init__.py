"""One module per value of a spec's `framework`."""

from jobs.workloads.frameworks import jax, none, pytorch, tensorflow
from jobs.workloads.frameworks.wiring import Wiring
from jobs.workloads.launch import Launch

_WIRE = {"tensorflow": tensorflow.wire, "pytorch": pytorch.wire, "jax": jax.wire, "none": none.wire}


def wire(launch: Launch, role: str) -> Wiring:
    return _WIRE[launch.spec.framework](launch, role)
