"""Changes that an admin would make, and that a test undoes. They go straight to the sandbox's database, for speed."""

from contextlib import contextmanager

from psycopg.types.json import Jsonb

from tests.e2e.waiting import wait_for

CLOUD = "name = 'cloud'"
OF_CLOUD = f"cluster_id = (SELECT id FROM jobs_cluster WHERE {CLOUD})"
CLOUD_POOL = f"name = 'a100' AND {OF_CLOUD}"


def sql(sandbox, statement, *parameters):
    cursor = sandbox.database().execute(statement, [Jsonb(p) if isinstance(p, dict) else p for p in parameters] or None)
    return cursor.fetchall() if cursor.description else None


@contextmanager
def changed(sandbox, table, where="true", **fields):
    update = f"UPDATE {table} SET {', '.join(f'{chr(34)}{name}{chr(34)} = %s' for name in fields)} WHERE id = %s"
    rows = sql(sandbox, f"SELECT * FROM {table} WHERE {where}")
    assert rows
    try:
        for row in rows:
            sql(sandbox, update, *fields.values(), row["id"])
        yield
    finally:
        for row in rows:
            sql(sandbox, update, *(row[name] for name in fields), row["id"])


def cloud_nodes(sandbox, selector="slipway/pool=a100"):
    return [node["metadata"]["name"] for node in sandbox.items("cloud", "nodes", labelSelector=selector)]


def empty_the_cloud(sandbox):
    """Has Slipway give back the cloud's nodes now, and not after a minute."""
    with changed(sandbox, "jobs_pool", CLOUD_POOL, idle_time="0 s", backed_off_until=None):
        wait_for(lambda: cloud_nodes(sandbox), 90, until=lambda nodes: not nodes)
        wait_for(
            lambda: (
                not sql(
                    sandbox, f"SELECT 1 FROM jobs_node WHERE pool_id = (SELECT id FROM jobs_pool WHERE {CLOUD_POOL})"
                )
            )
        )
    sql(sandbox, "UPDATE jobs_pool SET backed_off_until = NULL")


@contextmanager
def extra_pool(sandbox, name, labels, *, taints="", annotations=None, gpu="nvidia.com/gpu", **fields):
    """A MachineDeployment in the sandbox's cloud, and a pool for it: cheaper than the seeded one, unless told."""
    shape = {"labels": ",".join(f"{key}={value}" for key, value in labels.items()), "taints": taints, "gpu-type": gpu}
    deployment = sandbox.get("cloud", "machinedeployment/a100", "--namespace=machines")
    described = {f"capacity.cluster-autoscaler.kubernetes.io/{key}": value for key, value in shape.items()}
    metadata = {"name": name, "namespace": "machines", "annotations": described | (annotations or {})}
    body = deployment | {"metadata": metadata, "spec": deployment["spec"] | {"replicas": 0}}
    sandbox.kubectl("cloud", "apply", "--filename=-", input=body)
    (seeded,) = sql(sandbox, f"SELECT * FROM jobs_pool WHERE {CLOUD_POOL}")
    own = {"name": name, "node_selector": labels, "machine_deployment": f"machines/{name}", "price": 2}
    row = seeded | own | {"wanted_nodes": 0, "backed_off_until": None} | fields
    del row["id"]
    insert = f"INSERT INTO jobs_pool ({', '.join(row)}) VALUES ({', '.join(['%s'] * len(row))}) RETURNING id"
    ((pool),) = sql(sandbox, insert, *row.values())
    try:
        yield
    finally:
        # Attempts keep their pool, so it is put out of use in place of being deleted.
        retire = (
            "UPDATE jobs_pool SET name = name || id, max_nodes = 0, scaler = 'fixed', node_selector = %s WHERE id = %s"
        )
        sql(sandbox, retire, {"retired": "true"}, pool["id"])
        sandbox.kubectl("cloud", "delete", f"machinedeployment/{name}", "--namespace=machines")
        wait_for(lambda: not cloud_nodes(sandbox, shape["labels"]))
