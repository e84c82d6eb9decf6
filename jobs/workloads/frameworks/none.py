from jobs.workloads.frameworks.wiring import Wiring
from jobs.workloads.launch import Launch


def wire(launch: Launch, role: str) -> Wiring:
    return Wiring({"SLIPWAY_HOSTS": ",".join(launch.hosts(*launch.roles))})
