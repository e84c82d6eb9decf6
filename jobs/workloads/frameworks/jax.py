from jobs.workloads.frameworks.wiring import TRAINERS, Wiring
from jobs.workloads.launch import Launch

PORT = 8476


def wire(launch: Launch, role: str) -> Wiring:
    if role not in TRAINERS:
        return Wiring()
    hosts = launch.hosts(*TRAINERS)
    env = {"JAX_COORDINATOR_ADDRESS": f"{hosts[0]}:{PORT}", "JAX_NUM_PROCESSES": str(len(hosts))}
    return Wiring(env, ("JAX_PROCESS_ID",), hosts.index(launch.hosts(role)[0]))
