"""What a site requires of pods, said in a profile, under the real policies that require it."""

import json
from contextlib import ExitStack

import pytest

from tests.e2e.admin import changed, sql
from tests.e2e.jobs import UNTIL_FINISHED, workers
from tests.e2e.waiting import wait_for

pytestmark = pytest.mark.alone

NAMESPACE = "--namespace=slipway-vision"
ONPREM = "name = 'onprem'"
ONPREM_POOL = f"cluster_id = (SELECT id FROM jobs_cluster WHERE {ONPREM})"
LEVEL = "pod-security.kubernetes.io/enforce"
KEEP = 'echo kept > "$SLIPWAY_OUTPUT_DIR/result"; chmod 600 "$SLIPWAY_OUTPUT_DIR/result"'
PREPARE = """from jobs.clusters.connections import connect, team_namespace
cluster = Cluster.objects.get(name="onprem")
team_namespace(cluster, "vision").prepare(connect(cluster))"""
ADMISSION = "admissionregistration.k8s.io/v1"


class Site:
    """Changes onprem as its admin would, until the test ends."""

    def __init__(self, sandbox, stack):
        self.sandbox, self.stack = sandbox, stack

    def kubectl(self, *args, **options):
        return self.sandbox.kubectl("onprem", *args, **options)

    def create(self, api_version, kind, name="site", **body):
        manifest = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **body}
        self.kubectl("create", NAMESPACE, "--filename=-", input=manifest)
        self.stack.callback(self.kubectl, "delete", NAMESPACE, "--filename=-", input=manifest)

    def profile(self, **profile):
        self.stack.enter_context(changed(self.sandbox, "jobs_cluster", ONPREM, profile=profile))

    def pool_profile(self, **profile):
        self.stack.enter_context(changed(self.sandbox, "jobs_pool", ONPREM_POOL, profile=profile))

    def level(self, level):
        self.kubectl("label", "--overwrite", "namespace/slipway-vision", f"{LEVEL}={level}")
        self.stack.callback(self.kubectl, "label", "--overwrite", "namespace/slipway-vision", f"{LEVEL}=baseline")

    def require(self, expression, refused_pod=None):
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        validations = [{"expression": expression, "message": "The site forbids it."}]
        policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": validations}
        self.stack.callback(wait_for, lambda: not self.refusal(refused_pod))
        self.create(ADMISSION, "ValidatingAdmissionPolicy", spec=policy)
        binding = {"policyName": "site", "validationActions": ["Deny"]}
        self.create(ADMISSION, "ValidatingAdmissionPolicyBinding", spec=binding)
        wait_for(lambda: "The site forbids it." in self.refusal(refused_pod))

    def refusal(self, spec=None):
        spec = {"containers": [{"name": "a", "image": "a"}]} | (spec or {})
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}, "spec": spec}
        try:
            self.kubectl("create", NAMESPACE, "--dry-run=server", "--filename=-", input=pod)
        except AssertionError as refusal:
            return str(refusal)
        return ""


@pytest.fixture
def site(sandbox):
    with ExitStack() as stack:
        yield Site(sandbox, stack)


@pytest.fixture
def only_onprem(sandbox, site):
    """Or outputs would be read through the cloud."""
    where = f"NOT {ONPREM_POOL}"
    site.stack.enter_context(changed(sandbox, "jobs_volumeclaim", where, claim_name="missing"))


def succeeds_and_downloads(job):
    assert job.reach("succeeded", 60)["attempts"][-1]["cluster"] == "onprem"
    assert job.get("outputs/result").text == "kept\n"


def test_limits_satisfy_a_resource_quota_on_them(site, submit, only_onprem):
    site.create("v1", "ResourceQuota", spec={"hard": {"limits.cpu": "100", "limits.memory": "100Gi"}})
    wait_for(lambda: "must specify limits.cpu" in site.refusal())
    site.profile(cpu_limit_ratio=2, memory_limit_ratio=1)
    job = submit(f"{KEEP}; {UNTIL_FINISHED}", workers(cpu="200m"), on="onprem", outputs=True, files={"a": "a"})
    job.prints("started")
    assert job.pod()["spec"]["containers"][0]["resources"]["limits"]["cpu"] == "400m"
    job.finish()
    succeeds_and_downloads(job)


@pytest.mark.parametrize(
    "limit",
    [
        {"type": "Container", "min": {"cpu": "150m", "memory": "80Mi"}},
        {"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}},
        {"type": "Pod", "min": {"cpu": "150m"}},
    ],
    ids=["minimum", "ratio", "pod"],
)
def test_helper_pods_fit_a_limit_range_that_the_job_fits(site, submit, only_onprem, limit):
    site.profile(cpu_limit_ratio=1)
    site.create("v1", "LimitRange", spec={"limits": [limit]})
    small = {"name": "a", "image": "a", "resources": {"requests": {"cpu": "10m"}}}
    wait_for(lambda: site.refusal({"containers": [small]}))
    succeeds_and_downloads(submit(KEEP, workers(cpu="200m"), on="onprem", outputs=True))


def test_a_restricted_namespace_stays_so_and_any_user_gets_files_and_outputs(sandbox, site, submit, only_onprem):
    site.level("restricted")
    site.pool_profile(restricted=True, run_as_user=1000650000, run_as_group=0)
    command = f"id -u; cat passwd deep/a; touch new deep/new deep/a; {KEEP}"
    spec = {"on": "onprem", "outputs": True, "workdir": "/root", "files": {"passwd": "mine\n", "deep/a": "a\n"}}
    job = submit(command, **spec)
    succeeds_and_downloads(job)
    assert job.log() == "1000650000\nmine\na\n"
    resumed = submit('cat "$SLIPWAY_OUTPUT_DIR/result"', on="onprem", outputs=True, resume_from=job.id)
    succeeds_and_downloads(resumed)
    sandbox.shell(PREPARE)
    assert sandbox.get("onprem", "namespace/slipway-vision")["metadata"]["labels"][LEVEL] == "restricted"


def test_outputs_download_from_a_namespace_that_has_become_restricted(site, submit, only_onprem):
    job = submit('echo kept > "$SLIPWAY_OUTPUT_DIR/result"', on="onprem", outputs=True)
    job.reach("succeeded")
    site.level("restricted")
    wait_for(lambda: "PodSecurity" in site.refusal())
    succeeds_and_downloads(job)


def test_classes_labels_and_a_selector_that_a_policy_requires_reach_helper_pods_too(site, submit, only_onprem):
    # As on k3s, where only the RuntimeClass "nvidia" shows a container its GPUs.
    site.create("node.k8s.io/v1", "RuntimeClass", "nvidia", handler="runc")
    site.create("scheduling.k8s.io/v1", "PriorityClass", "training", value=100)
    site.require(
        "object.spec.?runtimeClassName.orValue('') == 'nvidia' && object.spec.priority == 100"
        " && 'cost-center' in object.metadata.labels && has(object.spec.nodeSelector)"
    )
    site.profile(priority_class="training", pod_labels={"cost-center": "7"})
    site.pool_profile(runtime_class="nvidia")
    succeeds_and_downloads(submit(KEEP, on="onprem", outputs=True))


def test_only_pods_with_gpus_tolerate_their_taint_as_gke_autopilot_demands(sandbox, site, submit, only_onprem):
    site.require(
        "!object.spec.tolerations.exists(t, t.?key.orValue('') == 'nvidia.com/gpu')"
        " || object.spec.containers.exists(c, 'nvidia.com/gpu' in c.resources.?limits.orValue({}))",
        {"tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}]},
    )
    roles = workers() | {"ps": {"command": UNTIL_FINISHED}}
    succeeds_and_downloads(submit(KEEP, roles, on="onprem", outputs=True))
    assert "One pod reached another" in sandbox.manage("check_cluster", "onprem")


def test_roles_and_helper_pods_without_gpus_still_reach_tainted_gpu_nodes(sandbox, site, submit, only_onprem):
    site.kubectl("taint", "nodes", "--all", "nvidia.com/gpu=present:NoSchedule")
    site.stack.callback(site.kubectl, "taint", "nodes", "--all", "nvidia.com/gpu-")
    wait_for(lambda: sql(sandbox, "SELECT 1 FROM jobs_node WHERE taints ? 'nvidia.com/gpu'"))
    succeeds_and_downloads(submit(KEEP, workers(gpus=0), on="onprem", outputs=True))


def test_gkes_driver_is_appended_to_the_images_library_path(sandbox, site, submit):
    site.stack.enter_context(changed(sandbox, "jobs_cluster", ONPREM, provider="gke"))
    for job in [submit(command, on="onprem", image=sandbox.image) for command in ("env", ["env"])]:
        job.reach("succeeded")
        assert "LD_LIBRARY_PATH=/usr/local/lib:/usr/local/nvidia/lib64" in job.log().splitlines()


def test_a_sidecar_and_host_mounts_need_the_admins_consent_and_end_with_the_job(sandbox, site, submit):
    serve = 'trap "exit 0" TERM; httpd -p 7000 -h /node; while true; do sleep 0.2; done'
    sidecar = {
        "name": "network",
        "image": sandbox.busybox_image,
        "command": serve,
        "startup_probe": "wget -qO- 127.0.0.1:7000/containerd.toml",
        "capabilities": ["NET_ADMIN"],
        "host_mounts": [{"host_path": "/etc", "path": "/node"}],
    }
    site.stack.callback(sandbox.shell, PREPARE)
    site.pool_profile(sidecars=[sidecar], host_mounts=[{"host_path": "/etc", "path": "/mounted"}])
    with pytest.raises(AssertionError, match="does not allow this Pod Security level"):
        sandbox.shell(PREPARE)

    policy = "validatingadmissionpolicy/slipway"
    variables = sandbox.get("onprem", policy)["spec"]["variables"]
    allowed = [v | {"expression": '["baseline", "privileged"]'} if v["name"] == "levels" else v for v in variables]
    patch = ["patch", policy, "--type=merge", "--patch"]
    site.kubectl(*patch, json.dumps({"spec": {"variables": allowed}}))
    site.stack.callback(site.kubectl, *patch, json.dumps({"spec": {"variables": variables}}))
    wait_for(lambda: sandbox.shell(PREPARE) == "")
    command = "wget -qO- 127.0.0.1:7000/containerd.toml | cmp - /mounted/containerd.toml && echo same"
    # Each replica takes its default share of the node, and both have to fit with their sidecars.
    job = submit(command, workers(2, 2), on="onprem")
    job.reach("succeeded", 60)
    assert (job.outcomes(), job.log(replica="worker-0")) == (["completed"], "same\n")


# Builds an image out of its own files, and serves it as a registry does. As micromamba's, the image is not root, and
# has its `python` on the path only after its entry point has run.
REGISTRY = r"""
set -e
mkdir -p /opt/conda /srv/v2/conda/blobs /srv/v2/conda/manifests /app/model
echo image > /app/model/config
printf '#!/bin/sh\necho "python as $(id -u): $(cat "$@")"\n' > /opt/conda/python
printf '#!/bin/sh\nexport PATH=$PATH:/opt/conda\nexec "$@"\n' > /opt/entrypoint
chmod +x /opt/conda/python /opt/entrypoint
cd /srv/v2/conda
describe() {
  digest=sha256:$(sha256sum < "$1" | cut -c-64)
  cp "$1" "$2/$digest"
  printf '{"mediaType": "application/vnd.oci.image.%s", "digest": "%s", "size": %s}' "$3" "$digest" "$(wc -c < "$1")"
}
tar -cf layer $(ls -d /app /bin /lib /lib64 /opt /usr 2>/dev/null)
describe layer blobs layer.v1.tar > layer.json
echo '{"architecture": "ARCHITECTURE", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["'$digest'"]},
  "config": {"User": "57439", "Entrypoint": ["/opt/entrypoint"], "Env": ["PATH=/bin"]}}' > config
echo '{"schemaVersion": 2, "config": '$(describe config blobs config.v1+json)', "layers": ['$(cat layer.json)']}' \
  > manifests/1.oci
describe manifests/1.oci manifests manifest.v1+json
echo .oci:application/vnd.oci.image.manifest.v1+json > /srv/httpd.conf
exec httpd -f -p 127.0.0.1:5000 -h /srv -c /srv/httpd.conf
"""


@pytest.fixture
def conda_image(sandbox, site):
    (node,) = sandbox.items("onprem", "nodes")
    script = REGISTRY.replace("ARCHITECTURE", node["status"]["nodeInfo"]["architecture"])
    probe = {"tcpSocket": {"host": "127.0.0.1", "port": 5000}, "periodSeconds": 1}
    container = {"name": "a", "image": sandbox.busybox_image, "command": ["sh", "-c", script], "readinessProbe": probe}
    spec = {"containers": [container], "hostNetwork": True, "terminationGracePeriodSeconds": 0}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "registry"}, "spec": spec}
    site.kubectl("create", "--filename=-", input=pod)
    site.stack.callback(site.kubectl, "delete", "pod/registry")
    site.kubectl("wait", "pod/registry", "--for=condition=Ready")
    return "127.0.0.1:5000/conda:1.oci"


def test_an_image_that_sets_itself_up_fails_with_advice_that_works(submit, conda_image):
    failed = submit("python /app/model/config", image=conda_image, on="onprem").reach("failed", 60)
    assert "entrypoint: keep" in json.dumps(failed["failure"])
    for command in ("python /app/model/config", ["python", "/app/model/config"]):
        job = submit(command, image=conda_image, on="onprem", entrypoint="keep")
        job.reach("succeeded", 60)
        assert job.log() == "python as 57439: image\n"

    saving = 'trap "echo saved; exit 0" TERM; echo started; while true; do sleep 0.2; done'
    job = submit(saving, image=conda_image, on="onprem", entrypoint="keep")
    job.prints("started")
    job.post("cancel")
    job.reach("cancelled", 20)
    assert "saved" in job.log().splitlines()  # the shell may also report its killed `sleep`, before or after


def test_files_unpack_over_an_images_own_though_the_helper_is_another_user(site, submit, conda_image, only_onprem):
    site.level("restricted")
    site.profile(restricted=True)
    spec = {"workdir": "/app", "files": {"model/config": "job"}, "outputs": True, "entrypoint": "keep"}
    command = 'python model/config; touch model/config model/new; echo kept > "$SLIPWAY_OUTPUT_DIR/result"'
    job = submit(command, image=conda_image, on="onprem", **spec)
    succeeds_and_downloads(job)
    assert job.log() == "python as 57439: job\n"
