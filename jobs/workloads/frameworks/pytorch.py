from jobs.workloads.frameworks.wiring import TRAINERS, Wiring
from jobs.workloads.launch import Launch

PORT = "29500"


def wire(launch: Launch, role: str) -> Wiring:
    """torchrun reads the PET_ variables and sets the others anew for its processes; env:// reads the others."""
    if role not in TRAINERS:
        return Wiring()
    hosts = launch.hosts(*TRAINERS)
    processes = max(1, launch.replicas_of(role)[0].gpus)
    env = {
        "MASTER_ADDR": hosts[0],
        "MASTER_PORT": PORT,
        "WORLD_SIZE": str(len(hosts)),
        "PET_MASTER_ADDR": hosts[0],
        "PET_MASTER_PORT": PORT,
        "PET_NNODES": str(len(hosts)),
        "PET_NPROC_PER_NODE": str(processes),
    }
    if processes == 1:
        env["LOCAL_RANK"] = "0"  # with several GPUs, it would tell a launcher that its work is already done
    return Wiring(env, ("RANK", "NODE_RANK", "PET_NODE_RANK"), hosts.index(launch.hosts(role)[0]))
