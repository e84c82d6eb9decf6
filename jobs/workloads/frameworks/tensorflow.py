import json

from jobs.workloads.frameworks.wiring import INDEX, Wiring
from jobs.workloads.launch import Launch

PORT = 2222


def wire(launch: Launch, role: str) -> Wiring:
    # Trainers that list the evaluator wait for it forever, and an evaluator that does not list itself crashes.
    listed = [name for name in launch.roles if name != "evaluator" or role == "evaluator"]
    cluster = {name: [f"{host}:{PORT}" for host in launch.hosts(name)] for name in listed}
    config = json.dumps({"cluster": cluster, "task": {"type": role, "index": INDEX}}, separators=(",", ":"))
    env = {"TF_CONFIG": config.replace(f'"{INDEX}"', INDEX)}
    if "ps" in launch.roles:
        env["GRPC_FAIL_FAST"] = "use_caller"  # as ParameterServerStrategy requires
    return Wiring(env)
